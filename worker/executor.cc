#include "worker/executor.h"

#include <pthread.h>

#include "core/error.h"
#include "core/log.h"

namespace ringlet::worker {

Executor::Executor(WorkerSetup setup, std::function<void(Control::Report)> report)
    : setup_(std::move(setup)),
      report_(std::move(report)),
      thread_([this](const std::stop_token& stop) { Run(stop); }) {}

Executor::~Executor() { Take(proto::EndEpoch{}); }

void Executor::Take(Control::Order order) {
  const std::lock_guard lock(mutex_);
  const auto* survey = std::get_if<proto::Survey>(&order);
  const auto* end = std::get_if<proto::EndEpoch>(&order);
  discard_weights_ |= end != nullptr && end->discard_weights;
  if (job_ && (survey != nullptr || end != nullptr)) {
    job_->abort.Raise();
    job_->stop.request_stop();
    job_.reset();
  }
  if (survey != nullptr) {
    job_ = std::make_shared<Job>();
    job_->epoch_key = survey->epoch_key;
  }
  if (const auto* check = std::get_if<proto::CheckFiles>(&order); check != nullptr && !job_) {
    job_ = std::make_shared<Job>();
    job_->check_ahead = *check;
    return changed_.notify_one();
  }
  if (const auto* step = std::get_if<Step>(&order); step != nullptr && job_) {
    // The disk reads for this one while the device runs the one before.
    if (setup_.telemetry.open_steps()++ > 0 && job_->runner != nullptr)
      job_->runner->LookAhead(*step);
  }
  if (job_) job_->orders.push_back(std::move(order));
  changed_.notify_one();
}

void Executor::Run(const std::stop_token& stop) {
  pthread_setname_np(pthread_self(), "executor");
  for (std::shared_ptr<Job> job;;) {
    {
      std::unique_lock lock(mutex_);
      if (!changed_.wait(lock, stop, [&] { return job_ && job_ != job; })) return;
      job = job_;
    }
    job->check_ahead ? CheckAhead(*job) : Serve(*job);
    std::unique_lock lock(mutex_);
    const bool discard = std::exchange(discard_weights_, false);
    lock.unlock();
    if (discard) setup_.shard.Discard();
  }
}

void Executor::CheckAhead(const Job& job) {
  try {
    report_({job.epoch_key, setup_.shard.Prepare(*job.check_ahead, job.stop.get_token())});
  } catch (const std::exception& error) {
    const bool permanent = dynamic_cast<const InputError*>(&error) != nullptr;
    if (!job.stop.stop_requested())
      report_({job.epoch_key, proto::Failed{error.what(), permanent}});
  }
}

void Executor::CarryOut(Job& job, EpochWork& work) {
  const std::stop_token stop = job.stop.get_token();
  const auto has_news = [&] {
    const std::lock_guard lock(mutex_);
    return !job.orders.empty() || stop.stop_requested();
  };
  for (;;) {
    std::unique_lock lock(mutex_);
    job.runner = work.runner();
    changed_.wait(lock, stop, [&] { return !job.orders.empty() || work.has_steps(); });
    if (stop.stop_requested()) return;
    if (job.orders.empty()) {
      lock.unlock();
      std::optional<EpochWork::Answer> result = work.Advance(has_news);
      if (!result) continue;
      report_({job.epoch_key, std::move(*result)});
      --setup_.telemetry.open_steps();
      if (auto trace = work.TakeTrace()) report_({job.epoch_key, std::move(*trace)});
      continue;
    }
    Control::Order order = std::move(job.orders.front());
    job.orders.pop_front();
    lock.unlock();
    if (std::holds_alternative<proto::Survey>(order)) report_({job.epoch_key, setup_.introduce()});
    if (auto answer = work.Do(std::move(order))) report_({job.epoch_key, std::move(*answer)});
  }
}

void Executor::Serve(Job& job) {
  const std::stop_token stop = job.stop.get_token();
  // After a failure it stays until the coordinator ends the epoch. If the links closed sooner, the
  // peers' complaints about that could reach the coordinator before the cause does.
  std::optional<EpochWork> work;
  std::optional<std::string> fatal;
  try {
    CarryOut(job, work.emplace(setup_, job.abort, stop));
  } catch (const std::exception& error) {
    const bool permanent = dynamic_cast<const InputError*>(&error) != nullptr;
    if (dynamic_cast<const NeedsNewProcess*>(&error) != nullptr) fatal = error.what();
    report_({job.epoch_key, proto::Failed{error.what(), permanent}});
  }
  std::unique_lock lock(mutex_);
  job.runner = nullptr;
  changed_.wait(lock, stop, [] { return false; });
  setup_.telemetry.open_steps() = 0;
  if (!fatal) return;
  LogWarning("{} Only a new process can help, so this worker exits. Start it again.", *fatal);
  std::_Exit(1);
}

}  // namespace ringlet::worker
