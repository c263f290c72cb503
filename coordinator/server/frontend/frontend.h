#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <stop_token>

#include "coordinator/server/frontend/job.h"
#include "coordinator/server/frontend/metrics.h"
#include "coordinator/server/frontend/options.h"
#include "coordinator/switchboard.h"
#include "core/field_error.h"
#include "text/chat/chat_format.h"

namespace ringlet::coordinator {

class Generation;

class UnknownModel : public FieldError {
 public:
  using FieldError::FieldError;
};

// What gRPC and HTTP share: all that is done for a client, short of reading and writing its
// protocol. Any thread may use it.
class Frontend {
 public:
  // The threads that it needs of the loop, so as not to hold up the actors.
  static constexpr int kThreads = 3;

  // The switchboard has a model. Throws InputError. Stop `loop` before destroying it.
  Frontend(EventLoop& loop, Switchboard& switchboard, const FrontendOptions& options);

  const Switchboard& switchboard() const { return switchboard_; }
  const ServedModel& model() const { return *switchboard_.model(); }
  const std::vector<std::string>& model_names() const { return model_names_; }
  const text::ChatFormat& chat() const { return chat_; }
  // Unset while no ring has been admitted.
  std::optional<int64_t> MaxModelLen() const;
  std::string Scrape() const;

  // Runs `task` on a thread that may take long; one with many `bytes` to work on does not hold up
  // those with few. `fail` is called if the task cannot be queued, or throws.
  void Offload(size_t bytes, std::function<void()> task,
               const std::function<void(const Rejection&)>& fail);

  // The same for writing out a long answer, which waits for no request.
  void OffloadAnswer(std::function<void()> task, const std::function<void(const Rejection&)>& fail);

  // These three are for such tasks, and throw InputError.
  std::vector<int32_t> Tokenize(const Prompt& prompt) const;
  std::string Detokenize(std::span<const int32_t> tokens) const;
  // A stop request on `gone` cancels the job.
  void Generate(const Job& job, std::shared_ptr<JobListener> listener, const std::stop_token& gone);

  // Whether there was such a job.
  bool Abort(const std::string& id);

  // From here on, new jobs are refused.
  void Drain() { draining_ = true; }
  bool draining() const { return draining_; }
  size_t OpenJobs() const;
  void FailOpenJobs();

 private:
  struct Encoded {
    std::vector<int32_t> tokens;
    text::ReplySyntax syntax;
  };
  // Text that cannot fit in `max_tokens` is refused before it is tokenized.
  Encoded Encode(const Prompt& prompt, std::optional<int64_t> max_tokens) const;

  Switchboard& switchboard_;
  std::vector<std::string> model_names_;
  text::ChatFormat chat_;
  int64_t longest_token_bytes_ = 0;
  Metrics metrics_;

  std::atomic<bool> draining_ = false;
  mutable std::mutex mutex_;
  std::map<std::string, std::weak_ptr<Generation>> open_;

  std::atomic<size_t> queued_bytes_ = 0;
  Mailbox short_tasks_;
  Mailbox long_tasks_;
  Mailbox answers_;
};

// Such as "cmpl-3f9a0c6e12d47b85".
std::string RandomId(std::string_view prefix);

}  // namespace ringlet::coordinator
