#include "coordinator/scheduler/sequence.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace ringlet::coordinator {
namespace {

std::vector<std::pair<int32_t, PenaltyState>> PenaltiesOf(const Request& request,
                                                          std::span<const int32_t> output) {
  std::map<int32_t, PenaltyState> penalties;
  for (const auto& [token, bias] : request.bias) penalties[token].bias = bias;
  for (const int32_t token : request.stop_tokens) penalties[token].stops = true;
  if (request.sampling.repetition_penalty != 1) {
    for (const int32_t token : request.prompt) penalties[token].in_prompt = true;
  }
  for (const int32_t token : output) {
    uint16_t& output_count = penalties[token].output_count;
    if (output_count < std::numeric_limits<uint16_t>::max()) ++output_count;
  }
  return {penalties.begin(), penalties.end()};
}

}  // namespace

Sequence::Sequence(const Request& asked, int64_t max_model_len)
    : request(asked),
      keys(asked.cache_salt),
      max_length(std::min(max_model_len, length() + asked.max_tokens.value_or(max_model_len))),
      scored(std::min(asked.score_from.value_or(max_length), length()) - 1),
      scores_heard(scored) {
  NameWholePages();
}

void Sequence::FitToContext(int64_t max_model_len) {
  max_length = std::min(wanted_length_, max_model_len);
  outgrown = wanted_length_ > max_model_len && length() >= max_model_len;
}

std::vector<int32_t> Sequence::Tokens(int64_t begin, int64_t end) const {
  const int64_t edge = std::ssize(request.prompt);
  std::vector<int32_t> tokens(request.prompt.begin() + std::min(begin, edge),
                              request.prompt.begin() + std::min(end, edge));
  tokens.insert(tokens.end(), output.begin() + (std::max(begin, edge) - edge),
                output.begin() + (std::max(end, edge) - edge));
  return tokens;
}

void Sequence::NameWholePages() {
  for (int64_t page = keys.pages(); page < length() / kPageTokens; ++page)
    keys.AddPage(Tokens(page * kPageTokens, (page + 1) * kPageTokens));
}

int64_t Sequence::reusable() const {
  if (!suspicion.isolated()) return first_output();
  return std::clamp<int64_t>(suspicion.tokens().begin - 1, 0, first_output());
}

int64_t Sequence::quiet_until() const {
  const std::vector<int64_t>& save_points = running->lease.save_points;
  const int64_t outputs = scoring() ? scored : length();
  return save_points.empty() ? outputs : std::min(outputs, save_points.back());
}

int64_t Sequence::LongestRun() const {
  const RunningState& at = running.value();
  int64_t end = std::min(std::max(length(), at.computed + 1), max_length - 1);
  // A run scores its rows from the first on, so a quiet stretch ends where scoring resumes.
  if (at.computed < quiet_until()) end = std::min(end, quiet_until());
  if (!at.lease.save_points.empty()) end = std::min(end, at.lease.save_points.back());
  if (suspicion.isolated() && at.computed < suspicion.tokens().begin)
    end = std::min(end, suspicion.tokens().begin);
  return end - at.computed;
}

Step::Run Sequence::NextRun(int64_t rows, int32_t max_drafts) {
  RunningState& at = running.value();
  const int64_t end = at.computed + rows;
  Step::Run run{.slot = at.slot,
                .first_page = static_cast<int32_t>(at.pages_sent),
                .sample = end >= length(),
                .sampling = request.sampling,
                .silent_after = static_cast<int32_t>(std::max<int64_t>(quiet_until() - end, 0)),
                .top_logprobs = request.top_logprobs,
                .restore = std::exchange(at.restore, {}),
                .max_drafts = max_drafts};
  run.pages.assign(at.lease.pages.begin() + at.pages_sent, at.lease.pages.end());
  if (uncomputed() > 0) {
    run.tokens = Tokens(at.computed, end);
    run.position = static_cast<int32_t>(at.computed);
  }
  if (!run.sample) run.next_token = Tokens(end, end + 1).front();
  while (scoring() && scored < end) run.targets.push_back(request.prompt.ids()[++scored]);
  if (request.sampling.processed() && !std::exchange(at.penalties_sent, true)) {
    run.penalties = PenaltiesOf(request, output);
  }
  run.constrained = run.sample && request.constrained();
  if (run.constrained && !std::exchange(at.constraint_sent, true)) {
    run.constraint = {request.grammar ? std::optional(request.grammar->id) : std::nullopt,
                      request.budget, request.stop_tokens,
                      static_cast<int32_t>(request.prompt.size()), output};
  }
  at.pages_sent = std::ssize(at.lease.pages);
  at.computed = end;
  at.drafts_in_flight += max_drafts;
  ++at.steps_in_flight;
  return run;
}

void Sequence::AddPasses(int64_t passes, Step::Run& run) {
  RunningState& at = running.value();
  run.pages.insert(run.pages.end(), at.lease.pages.begin() + at.pages_sent, at.lease.pages.end());
  at.pages_sent = std::ssize(at.lease.pages);
  at.computed += passes;
  at.drafts_in_flight += passes * run.max_drafts;
}

void Sequence::Record(Progress& progress) {
  for (size_t i = 0; i < progress.sampled.size(); ++i) {
    output.push_back(progress.sampled[i].token.id);
    if (std::ranges::count(request.stop_tokens, output.back()) == 0) continue;
    progress.finish = FinishReason::kStop;
    progress.sampled.resize(i + 1);
  }
  NameWholePages();
  scores_heard += std::ssize(progress.scored);
  const bool all_scored = scores_heard + 1 == std::ssize(request.prompt);
  if (!progress.finish && length() == max_length && (!progress.sampled.empty() || all_scored)) {
    progress.finish = FinishReason::kLength;
  }
  ended = progress.finish.has_value();
}

}  // namespace ringlet::coordinator
