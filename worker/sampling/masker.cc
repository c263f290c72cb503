#include "worker/sampling/masker.h"

#include <pthread.h>

#include "core/error.h"

namespace ringlet::worker {
namespace {

// It is under the links' default deadline, so that a slow grammar is named as the cause.
constexpr auto kMaskTimeout = std::chrono::seconds(20);

Duration TimeOfThisThread() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

}  // namespace

Masker::Masker(const LayerContext& context)
    : backend_(context.backend),
      share_(context.shard.vocabulary),
      tokens_(context.tokens),
      grammars_(tokens_, share_),
      slots_(context.engine.max_num_seqs) {
  RINGLET_CHECK(share_.empty() || share_.begin % 32 == 0);
  const PartBuffers& buffers = context.memory.Of(model::PartKind::kRunner);
  const int64_t rows = context.engine.sampled_rows(), words = DivideUp(share_.size(), 32);
  host_rows_ = buffers.HostSpan<kernels::TokenRow>("host_rows");
  host_masks_ = Shaped(buffers.Span<uint32_t>("host_masks"), rows, words);
  masks_ = Shaped(buffers.Span<uint32_t>("masks"), rows, words);
}

void Masker::Receive(Step& step) {
  for (const uint64_t id : step.unload) grammars_.Unload(unloaded_.emplace_back(id));
  if (step.load) grammars_.Load(*std::exchange(step.load, std::nullopt));
}

std::vector<int32_t> Masker::SlowSlots() {
  const std::lock_guard lock(mutex_);
  return {slow_.begin(), slow_.end()};
}

void Masker::Plan(const Step& step, std::span<const int32_t> rows) {
  Pass pass{std::exchange(unloaded_, {}), {}, {rows.begin(), rows.end()}};
  for (const Step::Run& run : step.runs) {
    if (!run.constraint) continue;
    const std::optional<uint64_t>& id = run.constraint->grammar;
    pass.starts.push_back({run.slot, *run.constraint, id ? grammars_.Find(*id) : nullptr});
    if (id && !pass.starts.back().grammar)
      throw Error("A step names a grammar that is not ready. Please report this.");
  }
  const std::lock_guard lock(mutex_);
  passes_.push_back(std::move(pass));
  if (!thread_.joinable()) thread_ = std::jthread(std::bind_front(&Masker::Run, this));
}

void Masker::Begin(DeviceSpan<const kernels::TokenRow> rows) {
  backend_.CopyBytes(host_rows_.data(), rows.data, rows.size * int64_t{sizeof(kernels::TokenRow)});
  backend_.CallHost(on_rows_);
}

Matrix<const uint32_t> Masker::End(int64_t requests) {
  backend_.AwaitHost(await_masks_);
  const int64_t words = std::min(requests, masks_.rows) * masks_.cols;
  if (words > 0) backend_.CopyBytes(masks_.data, host_masks_.data, 4 * words);
  return masks_;
}

void Masker::OnRows() {
  const std::lock_guard lock(mutex_);
  due_ = true;
  changed_.notify_all();
}

void Masker::AwaitMasks() {
  std::unique_lock lock(mutex_);
  if (!changed_.wait_for(lock, kMaskTimeout, [&] { return !due_; }))
    throw Error("A request's grammar took over {} s for one token.", kMaskTimeout.count());
  if (!failure_.empty()) throw Error("A request's constraint has failed: {}", failure_);
}

void Masker::Run(const std::stop_token& stop) {
  pthread_setname_np(pthread_self(), "masker");
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [&] { return due_; })) {
    Pass pass = std::move(passes_.front());
    passes_.pop_front();
    lock.unlock();
    std::string failure;
    try {
      Mask(std::move(pass));
    } catch (const std::exception& error) {
      failure = error.what();
    }
    lock.lock();
    failure_ += failure;
    due_ = false;
    changed_.notify_all();
  }
}

void Masker::Mask(Pass pass) {
  for (auto& [state, spare] : slots_) {
    if (state && std::ranges::count(pass.unloaded, state->grammar()) > 0) state.reset();
  }
  for (auto& [slot, constraint, grammar] : pass.starts) {
    slots_[slot].state.emplace(std::move(constraint), std::move(grammar), *tokens_);
    slots_[slot].spare = kTimeToSpare;
    const std::lock_guard lock(mutex_);
    slow_.erase(slot);
  }
  for (int64_t i = 0; i < std::ssize(pass.rows); ++i) {
    const kernels::TokenRow& row = host_rows_[pass.rows[i]];
    const std::span mask(host_masks_.Row(i), host_masks_.cols);
    auto& [state, spare] = slots_[row.slot];
    if (row.idle() || !state) {
      std::ranges::fill(mask, 0);
      continue;
    }
    const Duration before = TimeOfThisThread();
    state->Put(row.token, row.position);
    state->Mask(share_, mask);
    spare =
        std::min<Duration>(spare + kTimeForEachMask, kTimeToSpare) - (TimeOfThisThread() - before);
    if (spare >= Duration{}) continue;
    state.reset();
    const std::lock_guard lock(mutex_);
    slow_.insert(row.slot);
  }
}

}  // namespace ringlet::worker
