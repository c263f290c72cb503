#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <stop_token>

#include "coordinator/server/frontend/attempt.h"
#include "coordinator/server/frontend/grammar_cache.h"
#include "coordinator/server/frontend/job.h"
#include "coordinator/server/frontend/metrics.h"
#include "coordinator/server/frontend/options.h"
#include "coordinator/server/frontend/request_log.h"
#include "coordinator/switchboard.h"
#include "core/field_error.h"
#include "text/chat/chat_format.h"

namespace ringlet::coordinator {

class Generation;

// What gRPC and HTTP share: all that is done for a client, short of reading and writing its
// protocol. Any thread may use it.
class Frontend {
 public:
  // The threads that it needs of the loop, so as not to hold up the actors.
  static constexpr int kThreads = 5;
  static constexpr int kMaxQueuedTrials = 256;

  // The switchboard has a model. Throws InputError. Stop `loop` before destroying it.
  Frontend(EventLoop& loop, Switchboard& switchboard, const FrontendOptions& options);

  const Switchboard& switchboard() const { return switchboard_; }
  const ServedModel& model() const { return *switchboard_.model(); }
  const std::vector<std::string>& model_names() const { return model_names_; }
  const text::ChatFormat& chat() const { return chat_; }
  const std::shared_ptr<MemoryBudget>& memory() const { return memory_; }
  // Unset while no ring has been admitted.
  std::optional<int64_t> MaxModelLen() const;
  std::string Scrape() const;
  double GeneratedTokensPerSecond() const { return metrics_.GeneratedTokensPerSecond(); }

  // Runs `task` on a thread that may take long, with memory reserved for parsing `body`, which the
  // task keeps alive. A long body does not hold up short ones. `fail` is called if the task cannot
  // be run, or throws. `id` is for the log, and may be empty.
  void Offload(const std::string& id, std::string_view body, std::function<void()> task,
               const std::function<void(const Rejection&)>& fail);

  // The same for writing out a long answer, which waits for no request.
  void OffloadAnswer(std::function<void()> task, const std::function<void(const Rejection&)>& fail);

  // These three are for such tasks, and throw InputError or OverBudget.
  std::vector<int32_t> Tokenize(Prompt prompt) const;
  std::string Detokenize(std::span<const int32_t> tokens) const;
  // A stop request on `gone` cancels the job.
  void Generate(Job job, std::shared_ptr<JobListener> listener, const std::stop_token& gone);

  // Whether there was such a job.
  bool Abort(const std::string& id);

  // From here on, new jobs are refused.
  void Drain() { draining_ = true; }
  bool draining() const { return draining_; }
  size_t OpenJobs() const;
  // `cause`, which may be empty, is why the server stops.
  void FailOpenJobs(const std::string& cause);

 private:
  struct Encoded {
    std::vector<int32_t> tokens;
    text::ReplySyntax syntax;
  };
  // Text that cannot fit in `max_tokens`, or is too long to tokenize, is refused as ContextFull.
  // A conversation is given the server's defaults.
  Encoded Encode(Prompt& prompt, std::optional<int64_t> max_tokens) const;
  // How many tokens the tokenizer has put before the prompt's own.
  int64_t StartTokens(const Prompt& prompt, std::span<const int32_t> tokens) const;
  // Makes the job's Generation, and enters it under accepted.id, which it may change.
  std::shared_ptr<Generation> Open(const Job& job, Accepted& accepted,
                                   const std::shared_ptr<Reservation>& memory,
                                   std::shared_ptr<JobListener> listener);

  int64_t MaxTextBytes() const;
  void CheckTextSize(const char* field, size_t bytes) const;
  Reservation ReserveToTokenize(const Prompt& prompt, size_t bytes) const;

  Switchboard& switchboard_;
  std::vector<std::string> model_names_;
  text::ChatFormat chat_;
  int64_t longest_token_bytes_ = 0;
  nlohmann::ordered_json chat_defaults_;
  Metrics metrics_;
  RequestLog log_;
  GrammarCache grammars_;

  std::atomic<bool> draining_ = false;
  mutable std::mutex mutex_;
  std::map<std::string, std::weak_ptr<Generation>> open_;

  std::shared_ptr<MemoryBudget> memory_;
  Mailbox short_tasks_;
  Mailbox medium_tasks_;
  Mailbox long_tasks_;
  Mailbox answers_;
  Mailbox trials_;  // Of grammars.
};

// Such as "cmpl-3f9a0c6e12d47b85".
std::string RandomId(std::string_view prefix);

}  // namespace ringlet::coordinator
