#include "coordinator/server/frontend/job_rules.h"

#include <algorithm>
#include <cmath>

#include "core/field_error.h"
#include "core/os/host.h"

namespace ringlet::coordinator {
namespace {

constexpr size_t kMaxUserIdBytes = 512;  // As in DeepSeek's API.

void CheckBytes(const char* field, const std::string& text, size_t most) {
  if (text.size() <= most) return;
  throw FieldError(field, "has {} bytes. Give at most {}.", text.size(), most);
}

void CheckRange(const char* field, int64_t value, int64_t least, int64_t most) {
  if (value >= least && value <= most) return;
  throw FieldError(field, "is {}. Set it from {} to {}.", value, least, most);
}

void CheckStops(const Job& job, int64_t vocabulary) {
  for (const auto& [field, count] : {std::pair("stop", job.reply.stop_strings.size()),
                                     std::pair("stop_token_ids", job.stop_token_ids.size())}) {
    if (count <= Job::kMaxStops) continue;
    throw FieldError(field, "has {} entries. Give at most {}.", count, Job::kMaxStops);
  }
  for (const std::string& stop : job.reply.stop_strings) {
    if (!stop.empty() && stop.size() <= Job::kMaxStopBytes) continue;
    throw FieldError("stop", "has a string of {} bytes. Give each from 1 to {}.", stop.size(),
                     Job::kMaxStopBytes);
  }
  CheckTokenIds("stop_token_ids", job.stop_token_ids, vocabulary);
}

void CheckCounts(const Job& job) {
  if (job.prompts.empty() || job.prompts.size() > Job::kMaxChoices) {
    throw FieldError("prompt", "holds {} prompts. Give from 1 to {}.", job.prompts.size(),
                     Job::kMaxChoices);
  }
  CheckRange("n", job.choices_per_prompt, 1, Job::kMaxChoices / std::ssize(job.prompts));
  CheckRange("top_logprobs", job.top_logprobs, 0, kMaxTopLogprobs);
  if (job.max_tokens) CheckRange("max_tokens", *job.max_tokens, job.score_from ? 0 : 1, INT32_MAX);
  CheckRange("min_tokens", job.min_tokens, 0, job.max_tokens.value_or(INT32_MAX));
  if (job.thinking_budget) CheckRange("thinking_token_budget", *job.thinking_budget, 0, INT32_MAX);
  if (job.truncate_to && job.truncate_to != -1)
    CheckRange("truncate_prompt_tokens", *job.truncate_to, 1, INT32_MAX);
  CheckBytes("request_id", job.id, Job::kMaxIdBytes);
  CheckBytes("cache_salt", job.cache_salt, Job::kMaxIdBytes);
  CheckBytes("user_id", job.user_id, kMaxUserIdBytes);
}

// The padding makes it longer than any `cache_salt` alone, so no two pairs give the same.
std::string SaltOf(const Job& job) {
  if (job.user_id.empty()) return job.cache_salt;
  std::string salt = fmt::format("{}:{}", job.cache_salt.size(), job.cache_salt);
  salt.resize(2 * Job::kMaxIdBytes);
  return salt + job.user_id;
}

}  // namespace

void CheckTokenIds(const std::string& field, std::span<const int32_t> ids, int64_t vocabulary) {
  for (const int32_t id : ids) {
    if (id >= 0 && id < vocabulary) continue;
    throw FieldError(field,
                     "has token id {}, which is out of range. Use ids from 0 to {}, made by this "
                     "model's tokenizer.",
                     id, vocabulary - 1);
  }
}

void Truncate(const Job& job, int64_t context, int64_t kept, std::vector<int32_t>& tokens) {
  if (!job.truncate_to) return;
  const int64_t most =
      *job.truncate_to > 0 ? *job.truncate_to : context - job.max_tokens.value_or(1);
  const int64_t excess = std::ssize(tokens) - std::max<int64_t>(most, 1);
  if (excess <= 0) return;
  const int64_t left = std::ssize(tokens) - excess;
  const auto first = tokens.begin() + (job.truncate_right ? left : std::min(kept, left));
  tokens.erase(first, first + excess);
}

void CheckCanEnd(const Job& job, const Request& request) {
  if (job.ignore_eos || job.min_tokens > 0) {
    throw FieldError(
        job.ignore_eos ? "ignore_eos" : "min_tokens",
        "cannot go with a constraint, which decides where the answer ends. Leave it out.");
  }
  if (request.stop_tokens.empty())
    throw FieldError("stop_token_ids", "is needed to end a constraint, since the model has none.");
}

Request RequestFor(const Job& job, const model::GenerationDefaults& defaults, int64_t vocabulary) {
  CheckCounts(job);
  CheckStops(job, vocabulary);
  for (const auto& [token, bias] : job.logit_bias) {
    CheckTokenIds("logit_bias", {&token, 1}, vocabulary);
    if (std::abs(bias) <= 100) continue;
    throw FieldError("logit_bias", "is {:g} for token {}. Set it from -100 to 100.", bias, token);
  }

  Request request{.sampling = job.sampling,
                  .max_tokens = job.max_tokens ? job.max_tokens : defaults.max_tokens,
                  .stop_tokens = job.stop_token_ids,
                  .score_from = job.score_from,
                  .top_logprobs = job.top_logprobs,
                  .bias = job.logit_bias,
                  .cache_salt = SaltOf(job),
                  .priority = job.priority};
  // A random seed is short enough to survive JSON, and to be typed back in.
  request.sampling.seed = job.seed.value_or(RandomBits() >> 32);
  request.sampling.biased = !job.logit_bias.empty();
  model::CheckSampling(request.sampling);
  if (request.max_tokens && defaults.max_tokens && defaults.max_tokens_is_cap) {
    CheckRange("min_tokens", job.min_tokens, 0, *defaults.max_tokens);
    request.max_tokens = std::min(*request.max_tokens, *defaults.max_tokens);
  }
  if (request.max_tokens) request.max_tokens = std::max(*request.max_tokens, job.min_tokens);
  if (!job.ignore_eos) {
    std::ranges::copy(defaults.stop_tokens, std::back_inserter(request.stop_tokens));
  }
  return request;
}

}  // namespace ringlet::coordinator
