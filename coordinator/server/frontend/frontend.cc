#include "coordinator/server/frontend/frontend.h"

#include <malloc.h>

#include <algorithm>

#include "coordinator/scheduler/context_full.h"
#include "coordinator/server/frontend/chat_defaults.h"
#include "coordinator/server/frontend/generation.h"
#include "coordinator/server/frontend/job_rules.h"
#include "coordinator/server/frontend/memory_costs.h"
#include "core/os/host.h"
#include "core/units.h"
#include "text/chat/checked_conversation.h"
#include "text/grammar/reply_grammar.h"

namespace ringlet::coordinator {
namespace {

using Kind = Rejection::Kind;

constexpr size_t kShortTaskBytes = 64 * kKiB;
constexpr size_t kMediumTaskBytes = kMiB;
// A text may have this share of the budget, so that an idle server has room to tokenize it.
constexpr int64_t kTextShare = 128;
constexpr int kMaxQueuedAnswers = 256;
constexpr const char* kStopping = "The server is stopping. Try again once it is back.";
constexpr const char* kBusy = "Too many requests. Try again later.";

const char* FieldOf(const Prompt& prompt) {
  return std::holds_alternative<text::Conversation>(prompt) ? "messages" : "prompt";
}

// The scheduler checks this too, but by then a prompt has been copied for each choice.
void CheckLength(const Prompt& prompt, int64_t tokens, int64_t context, bool answered) {
  if (tokens + answered <= context) return;
  throw ContextFull(FieldOf(prompt), context, fmt::format("{} tokens", tokens));
}

nlohmann::ordered_json CheckedDefaults(const std::string& kwargs) {
  using Json = nlohmann::ordered_json;
  if (kwargs.empty()) return {};
  const text::Conversation sample{.messages = Json::parse(R"([{"role": "user", "content": ""}])"),
                                  .chat_template_kwargs = Json::parse(kwargs)};
  try {
    return text::CheckConversation(sample, {}).kwargs;
  } catch (const InputError& error) {
    throw InputError("In --default-chat-template-kwargs, {}", error.what());
  }
}

}  // namespace

std::string RandomId(std::string_view prefix) {
  return fmt::format("{}{:016x}", prefix, RandomBits());
}

Frontend::Frontend(EventLoop& loop, Switchboard& switchboard, const FrontendOptions& options)
    : switchboard_(switchboard),
      model_names_(options.model_names.empty() ? std::vector{model().name} : options.model_names),
      chat_(model().folder, options.chat_template),
      chat_defaults_(CheckedDefaults(options.default_chat_template_kwargs)),
      metrics_(model_names_.front()),
      log_(options.log_requests),
      grammars_(model().source.tokens),
      memory_(std::make_shared<MemoryBudget>(options.request_memory)),
      short_tasks_(loop, Scheduler::kMaxRequests),
      medium_tasks_(loop, Scheduler::kMaxRequests),
      long_tasks_(loop, Scheduler::kMaxRequests),
      answers_(loop, kMaxQueuedAnswers),
      trials_(loop, kMaxQueuedTrials) {
  for (int32_t id = 0; id < model().tokenizer.size(); ++id) {
    longest_token_bytes_ =
        std::max(longest_token_bytes_, std::ssize(model().tokenizer.TokenBytes(id)));
  }
  // The allocator keeps what is freed between blocks that are still in use, unless it is asked.
  loop.Every(std::chrono::milliseconds(500), [this] {
    if (memory_->TakeEbb()) (void)answers_.TryPost([] { malloc_trim(0); });
  });
  if (!options.log_throughput) return;
  loop.Every(RequestLog::kThroughputPeriod, [this] {
    const auto [view, load] = switchboard_.Snapshot();
    log_.WriteThroughput(load, view.admitted ? view.admitted->plan.engine.cache_pages : 0);
  });
}

std::optional<int64_t> Frontend::MaxModelLen() const {
  const auto admitted = switchboard_.Snapshot().first.admitted;
  return admitted ? std::optional(admitted->plan.engine.max_model_len) : std::nullopt;
}

std::string Frontend::Scrape() const {
  const auto [view, load] = switchboard_.Snapshot();
  return metrics_.Scrape(view, load, switchboard_.world_size(), *memory_);
}

void Frontend::Offload(const std::string& id, std::string_view body, std::function<void()> task,
                       const std::function<void(const Rejection&)>& fail) {
  const auto count_and_fail = [this, id, fail](const Rejection& rejection) {
    RequestLog::OnFailure(id, rejection);
    metrics_.OnFailure(NameOf(rejection.kind));
    fail(rejection);
  };
  const auto run = [this, body, count_and_fail, task = std::move(task)] {
    const std::optional<Rejection> rejection = Attempt([&] {
      Reservation scratch(memory_);
      try {
        scratch.Grow(CostToParse(body));
        task();
      } catch (const OverBudget& error) {  // Some of what was in its way is its own.
        memory_->Refuse(error.held_elsewhere() - scratch.bytes() - std::ssize(body));
      }
    });
    if (rejection) count_and_fail(*rejection);
  };
  Mailbox& queue = body.size() <= kShortTaskBytes    ? short_tasks_
                   : body.size() <= kMediumTaskBytes ? medium_tasks_
                                                     : long_tasks_;
  if (!queue.TryPost(run)) count_and_fail({{}, Kind::kOverloaded, kBusy});
}

int64_t Frontend::MaxTextBytes() const { return memory_->limit() / kTextShare; }

void Frontend::CheckTextSize(const char* field, size_t bytes) const {
  const int64_t most = MaxTextBytes();
  if (std::cmp_less_equal(bytes, most)) return;
  throw FieldError(field,
                   "comes to more than {} of text. Send it in parts, or serve with a larger "
                   "--request-memory.",
                   FormatBytes(most));
}

Reservation Frontend::ReserveToTokenize(const Prompt& prompt, size_t bytes) const {
  CheckTextSize(FieldOf(prompt), bytes);
  return {memory_, CostToTokenize(static_cast<int64_t>(bytes))};
}

void Frontend::OffloadAnswer(std::function<void()> task,
                             const std::function<void(const Rejection&)>& fail) {
  const bool taken = answers_.TryPost([fail, task = std::move(task)] {
    if (const std::optional<Rejection> rejection = Attempt(task)) fail(*rejection);
  });
  if (!taken) fail({{}, Kind::kOverloaded, kBusy});
}

Frontend::Encoded Frontend::Encode(Prompt& prompt, std::optional<int64_t> max_tokens) const {
  const auto encode = [&](const std::string& text, const auto& tokenize) {
    if (max_tokens && std::ssize(text) > *max_tokens * longest_token_bytes_) {
      throw ContextFull(FieldOf(prompt), *max_tokens, FormatBytes(std::ssize(text)) + " of text");
    }
    if (max_tokens && std::ssize(text) > MaxTextBytes()) {  // An agent's remedy is the same.
      throw ContextFull(FieldOf(prompt), *max_tokens,
                        fmt::format("{} of text, of which --request-memory allows {}",
                                    FormatBytes(std::ssize(text)), FormatBytes(MaxTextBytes())));
    }
    const Reservation scratch = ReserveToTokenize(prompt, text.size());
    return tokenize(model().tokenizer);
  };
  if (const auto* text = std::get_if<Text>(&prompt)) {
    return {encode(text->text, [&](const text::Tokenizer& tokenizer) {
      return tokenizer.Encode(text->text, text->add_special_tokens);
    })};
  }
  if (auto* conversation = std::get_if<text::Conversation>(&prompt)) {
    ApplyChatDefaults(chat_defaults_, *conversation);
    Reservation rendering(memory_);
    const text::ChatPrompt rendered =
        chat_.Render(*conversation, model().tokenizer, [&](int64_t more) { rendering.Grow(more); });
    rendering.Settle(static_cast<int64_t>(rendered.prompt.bytes()));
    return {
        encode(rendered.prompt.text(),
               [&](const text::Tokenizer& tokenizer) { return tokenizer.Encode(rendered.prompt); }),
        rendered.reply};
  }
  const auto& ids = std::get<std::vector<int32_t>>(prompt);
  CheckTokenIds("prompt", ids, model().description.vocabulary);
  return {ids};
}

int64_t Frontend::StartTokens(const Prompt& prompt, std::span<const int32_t> tokens) const {
  const auto* text = std::get_if<Text>(&prompt);
  if (text == nullptr || !text->add_special_tokens) return 0;
  const std::vector<int32_t> added = model().tokenizer.Encode("", /*add_special_tokens=*/true);
  return std::ranges::mismatch(added, tokens).in1 - added.begin();
}

std::vector<int32_t> Frontend::Tokenize(Prompt prompt) const {
  return Encode(prompt, std::nullopt).tokens;
}

std::string Frontend::Detokenize(std::span<const int32_t> tokens) const {
  CheckTokenIds("tokens", tokens, model().description.vocabulary);
  text::ReplyReader reader(model().tokenizer, nullptr, {.skip_special_tokens = false});
  std::vector<text::ReplyPiece> pieces;
  std::string text;
  const auto collect = [&] {
    for (const text::ReplyPiece& piece : pieces) text += piece.text;
    pieces.clear();
    CheckTextSize("tokens", text.size());
  };
  for (const int32_t token : tokens) {
    reader.Push(token, pieces);
    collect();
  }
  reader.Finish(pieces);
  collect();
  return text;
}

void Frontend::Generate(Job job, std::shared_ptr<JobListener> listener,
                        const std::stop_token& gone) {
  Request request = RequestFor(job, model().defaults, model().description.vocabulary);
  Accepted accepted{.id = job.id.empty() ? RandomId("req-") : job.id,
                    .choices_per_prompt = job.choices_per_prompt,
                    .seed = request.sampling.seed};
  const int64_t context = MaxModelLen().value_or(model().description.max_positions);
  std::vector<Generation::Part> parts;
  const auto memory = std::make_shared<Reservation>(memory_);
  int64_t total_tokens = 0;
  // A job has one conversation or none, and so all its replies have one syntax.
  text::ReplySyntax syntax;
  for (Prompt& prompt : job.prompts) {
    auto* conversation = std::get_if<text::Conversation>(&prompt);
    if (conversation != nullptr && job.format.kind == text::OutputFormat::Kind::kJson) {
      conversation->response_schema = &job.format.schema;
    }
    auto [tokens, own_syntax] =
        Encode(prompt, job.truncate_to ? std::nullopt : std::optional(context));
    syntax = std::move(own_syntax);
    if (job.truncate_to) Truncate(job, context, StartTokens(prompt, tokens), tokens);
    if (job.thinking_budget)
      request.budget = text::BudgetFor(*job.thinking_budget, syntax, model().tokenizer);
    CheckLength(prompt, std::ssize(tokens), context, /*answered=*/job.max_tokens != 0);
    total_tokens += std::ssize(tokens) * job.choices_per_prompt;
    if (total_tokens > Job::kMaxPromptTokens) {
      throw FieldError(job.choices_per_prompt > 1 ? "n" : "prompt",
                       "makes for more than {} prompt tokens over all choices. Split the request.",
                       Job::kMaxPromptTokens);
    }
    memory->Grow(CostOfPrompt(job, syntax, std::ssize(tokens)));
    request.prompt = accepted.prompts.emplace_back(tokens, memory);
    if (job.min_tokens > 0) {
      request.sampling.min_length =
          static_cast<int32_t>(std::min(context, std::ssize(tokens) + job.min_tokens));
    }
    for (int choice = 0; choice < job.choices_per_prompt; ++choice) {
      // A given seed samples the same for a prompt in a batch as for that prompt alone.
      request.sampling.seed = accepted.seed + (job.seed ? choice : parts.size());
      parts.push_back({request, Choice(model().tokenizer, syntax, job)});
    }
  }

  const std::optional<GrammarSource> source =
      text::ReplyGrammar(job.format, std::get_if<text::Conversation>(&job.prompts.front()), syntax,
                         job.single_tool_call, model().tokenizer);
  if (source) CheckCanEnd(job, request);
  memory->Grow(listener->BytesToKeep(accepted) + (source ? 2 * BytesOf(*source) : 0));

  const std::shared_ptr<Generation> generation = Open(job, accepted, memory, std::move(listener));
  const auto refuse = [this, generation](const Rejection& rejection) {
    metrics_.OnFailure(NameOf(rejection.kind));
    generation->Fail(rejection);
  };
  // Only now, so that whoever sets it then finds every job that has got past this.
  if (draining_) return refuse({{}, Kind::kUnavailable, kStopping});
  log_.OnAccepted(job, accepted);
  auto begin = [generation, accepted, arrived = job.arrived, gone,
                parts = std::make_shared<decltype(parts)>(std::move(parts))](
                   const std::shared_ptr<const Grammar>& grammar) {
    for (Generation::Part& part : *parts) part.request.grammar = grammar;
    generation->Begin(accepted, std::move(*parts), arrived, gone);
  };
  const std::shared_ptr<const Grammar> known = source ? grammars_.Find(*source) : nullptr;
  if (!source || known) return begin(known);

  const bool queued =
      trials_.TryPost([this, source = *source, begin, refuse, gone,
                       field = job.format.field.empty() ? "tools" : job.format.field] {
        std::shared_ptr<const Grammar> grammar;
        if (gone.stop_requested()) return refuse({{}, Kind::kAborted, "Its client has gone."});
        const auto rejection = Attempt([&] { grammar = grammars_.Admit(source, field); });
        rejection ? refuse(*rejection) : begin(grammar);
      });
  if (!queued) refuse({{}, Kind::kOverloaded, kBusy});
}

std::shared_ptr<Generation> Frontend::Open(const Job& job, Accepted& accepted,
                                           const std::shared_ptr<Reservation>& memory,
                                           std::shared_ptr<JobListener> listener) {
  const std::lock_guard lock(mutex_);
  if (job.id_may_repeat && open_.contains(accepted.id)) accepted.id = RandomId(accepted.id + '-');
  if (open_.contains(accepted.id))
    throw FieldError("request_id", "is that of a request which is still open. Choose another.");
  const auto on_end = [this, id = accepted.id] {
    const std::lock_guard later(mutex_);
    open_.erase(id);
  };
  auto generation = std::make_shared<Generation>(accepted.id, switchboard_.scheduler(), metrics_,
                                                 log_, memory, std::move(listener), on_end);
  open_[accepted.id] = generation;
  return generation;
}

size_t Frontend::OpenJobs() const {
  const std::lock_guard lock(mutex_);
  return open_.size();
}

void Frontend::FailOpenJobs(const std::string& cause) {
  const Rejection rejection{{}, Kind::kUnavailable, cause + (cause.empty() ? "" : " ") + kStopping};
  std::unique_lock lock(mutex_);
  const auto open = open_;
  lock.unlock();
  for (const auto& [id, weak] : open) {
    if (const auto generation = weak.lock()) generation->Fail(rejection);
  }
}

bool Frontend::Abort(const std::string& id) {
  std::shared_ptr<Generation> generation;
  if (const std::lock_guard lock(mutex_); open_.contains(id)) generation = open_.at(id).lock();
  if (generation) generation->Fail({{}, Kind::kAborted, "The request was aborted."});
  return generation != nullptr;
}

}  // namespace ringlet::coordinator
