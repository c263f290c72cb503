#include "coordinator/server/frontend/request_log.h"

#include "coordinator/scheduler/context_full.h"
#include "core/log.h"

namespace ringlet::coordinator {

void RequestLog::OnAccepted(const Job& job, const Accepted& accepted) const {
  if (!every_request_) return;
  size_t tokens = 0;
  for (const SharedTokens& prompt : accepted.prompts) tokens += prompt.size();
  LogInfo("Request {} has {} prompt tokens, n {}, max_tokens {}, temperature {:g}, top_p {:g}.",
          accepted.id, tokens, job.choices_per_prompt,
          job.max_tokens ? std::to_string(*job.max_tokens) : "unset", job.sampling.temperature,
          job.sampling.top_p);
}

void RequestLog::OnComplete(std::string_view id, const Usage& usage, TimePoint arrived) const {
  if (!every_request_) return;
  LogInfo(
      "Request {} has ended after {:.2f} s: {} prompt tokens, {} of them cached, and {} generated.",
      id, SecondsSince(arrived), usage.prompt_tokens, usage.cached_tokens, usage.completion_tokens);
}

// The cause of a client's mistake may quote the request, and so may the end of a field's path.
void RequestLog::OnFailure(std::string_view id, const Rejection& rejection) {
  const bool of_client =
      rejection.kind == Rejection::Kind::kInvalid || rejection.kind == Rejection::Kind::kNotFound;
  const std::string field =
      rejection.field.substr(0, rejection.field.find_first_not_of("abcdefghijklmnopqrstuvwxyz_"));
  const std::string cause = !of_client || rejection.cause.starts_with(ContextFull::kOpening)
                                ? rejection.cause
                            : field.empty() ? "Its client has the cause."
                                            : fmt::format("The fault is in `{}`.", field);
  LogWarning("{} has failed ({}). {}", id.empty() ? "A request" : fmt::format("Request {}", id),
             NameOf(rejection.kind), cause);
}

void RequestLog::WriteThroughput(const SchedulerLoad& load, int64_t cache_pages) {
  const auto prompt = static_cast<double>(prompt_tokens_.exchange(0));
  const auto cached = static_cast<double>(cached_tokens_.exchange(0));
  const auto generated = static_cast<double>(generated_tokens_.exchange(0));
  if (prompt + generated == 0 && load.running + load.waiting == 0) return;
  const double seconds = ToSeconds(kThroughputPeriod);
  const auto used = static_cast<double>(load.running > 0 ? cache_pages - load.free_pages : 0);
  LogInfo(
      "Prompts: {:.1f} tokens/s, {:.0f}% cached. Generation: {:.1f} tokens/s. Requests: {} "
      "running, "
      "{} waiting. KV cache: {:.1f}% used.",
      prompt / seconds, 100 * cached / std::max(prompt, 1.0), generated / seconds, load.running,
      load.waiting, 100 * used / static_cast<double>(std::max<int64_t>(cache_pages, 1)));
}

}  // namespace ringlet::coordinator
