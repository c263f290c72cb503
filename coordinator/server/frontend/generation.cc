#include "coordinator/server/frontend/generation.h"

#include "coordinator/server/frontend/attempt.h"
#include "coordinator/server/frontend/memory_costs.h"

namespace ringlet::coordinator {

class Generation::Port final : public ClientPort {
 public:
  Port(std::shared_ptr<Generation> generation, size_t index)
      : generation_(std::move(generation)), index_(index) {}

  void Start(const Started& started) override { generation_->Start(index_, started); }
  void Deliver(const Progress& progress) override { generation_->Deliver(index_, progress); }
  void Reject(const Rejection& rejection) override { generation_->Fail(rejection); }

 private:
  std::shared_ptr<Generation> generation_;
  size_t index_;
};

Generation::Generation(std::string id, SchedulerActor& scheduler, Metrics& metrics, RequestLog& log,
                       std::shared_ptr<Reservation> memory, std::shared_ptr<JobListener> listener,
                       std::function<void()> on_end)
    : id_(std::move(id)),
      scheduler_(scheduler),
      metrics_(metrics),
      log_(log),
      memory_(std::move(memory)),
      listener_(std::move(listener)),
      on_end_(std::move(on_end)) {}

void Generation::Begin(const Accepted& accepted, std::vector<Part> parts, TimePoint arrived,
                       const std::stop_token& gone) {
  {
    const std::lock_guard lock(mutex_);
    if (ended_) return;
    choices_per_prompt_ = accepted.choices_per_prompt;
    unfinished_ = parts.size();
    for (const auto& prompt : accepted.prompts) usage_.prompt_tokens += std::ssize(prompt);
    if (const auto rejection = Attempt([&] { listener_->OnAccepted(accepted); })) {
      metrics_.OnFailure(NameOf(rejection->kind));
      return Fail(*rejection);
    }
    for (auto& [request, choice] : parts) {
      request.id = scheduler_.Open(std::make_shared<Port>(shared_from_this(), choices_.size()));
      choices_.push_back({request.id,
                          std::move(choice),
                          {.arrived = arrived, .prompt_tokens = std::ssize(request.prompt)}});
    }
    for (Part& part : parts) {
      if (!ended_) scheduler_.Submit(std::move(part.request));
    }
  }
  on_gone_.emplace(gone, [weak = weak_from_this()] {
    if (const auto self = weak.lock()) self->End(Metrics::kAbandoned);
  });
}

void Generation::Start(size_t index, const Started& started) {
  const std::lock_guard lock(mutex_);
  if (!choices_[index].choice) return;
  if (index % choices_per_prompt_ == 0) usage_.cached_tokens += started.cached_tokens;
  metrics_.OnStarted(choices_[index].times, started.cached_tokens);
  log_.OnStarted(choices_[index].times.prompt_tokens, started.cached_tokens);
}

void Generation::Deliver(size_t index, const Progress& progress) {
  const std::lock_guard lock(mutex_);
  Open& open = choices_[index];
  if (!open.choice) return;
  Delta delta = open.choice->Read(progress);
  delta.choice = static_cast<int>(index);
  const int64_t bytes =
      kCostOfOutputToken * std::ssize(delta.sampled) + listener_->BytesToKeepOf(delta);
  if (const auto rejection = Attempt([&] { memory_->Grow(bytes); })) return Fail(*rejection);
  usage_.completion_tokens += std::ssize(delta.sampled);
  metrics_.OnTokens(open.times, std::ssize(delta.sampled));
  log_.OnTokens(std::ssize(delta.sampled));
  metrics_.OnAcceptance(progress.acceptance);
  if (delta.ending) {
    metrics_.OnSuccess(open.times, NameOf(delta.ending->reason));
    Close(open);
  }
  if (const auto rejection = Attempt([&] { listener_->OnDelta(std::move(delta), usage_); }))
    return Fail(*rejection);
  if (unfinished_ == 0 && End("")) Complete();
}

void Generation::Complete() {
  int64_t longest = 0;
  for (size_t i = 0; i < choices_.size(); ++i) {
    longest = std::max(longest, choices_[i].times.generated_tokens);
    if ((i + 1) % choices_per_prompt_ == 0) metrics_.OnLongestChoice(std::exchange(longest, 0));
  }
  log_.OnComplete(id_, usage_, choices_.front().times.arrived);
  listener_->OnComplete(usage_);
}

void Generation::Fail(const Rejection& rejection) {
  const std::lock_guard lock(mutex_);
  if (!End(NameOf(rejection.kind))) return;
  RequestLog::OnFailure(id_, rejection);
  listener_->OnFailure(rejection);
}

void Generation::Close(Open& open) {
  open.choice.reset();
  scheduler_.Close(open.id);
  --unfinished_;
}

bool Generation::End(const char* failure) {
  const std::lock_guard lock(mutex_);
  if (std::exchange(ended_, true)) return false;
  for (Open& open : choices_) {
    if (!open.choice) continue;
    metrics_.OnFailure(failure);
    Close(open);
  }
  on_end_();
  return true;
}

}  // namespace ringlet::coordinator
