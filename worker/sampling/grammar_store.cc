#include "worker/sampling/grammar_store.h"

#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <thread>

#include "core/error.h"

namespace ringlet::worker {

struct GrammarStore::Shared {
  void CompileAll() {
    constexpr int kNiceness = 5;
    pthread_setname_np(pthread_self(), "grammars");
    setpriority(PRIO_PROCESS, gettid(), kNiceness);
    std::unique_lock lock(mutex);
    while (!waiting.empty() && !closed && failure.empty()) {
      const Grammar& grammar = waiting.front();
      lock.unlock();
      try {
        if (!compiler) compiler.emplace(tokens, [&](int64_t id) { return share.contains(id); });
        auto result = compiler->Compile(grammar.source);
        lock.lock();
        held[grammar.id] = std::move(result);
        ++compiled;
      } catch (const std::exception& error) {
        if (!lock) lock.lock();
        failure = error.what();
      }
      waiting.pop_front();
      changed.notify_all();
    }
  }

  std::shared_ptr<const text::TokenTable> tokens;
  Extent<Vocabulary> share;
  std::optional<text::GrammarCompiler> compiler;  // The thread's alone.

  std::mutex mutex;
  std::condition_variable changed;
  std::deque<Grammar> waiting;  // There is a thread while there are any. It is at the first.
  std::map<uint64_t, std::shared_ptr<const text::CompiledGrammar>> held;
  int64_t compiled = 0;
  std::string failure;
  bool closed = false;
};

GrammarStore::GrammarStore(std::shared_ptr<const text::TokenTable> tokens, Extent<Vocabulary> share)
    : shared_(new Shared{std::move(tokens), share}) {}

GrammarStore::~GrammarStore() {
  const std::lock_guard lock(shared_->mutex);
  shared_->closed = true;
}

void GrammarStore::Load(Grammar grammar) {
  const std::lock_guard lock(shared_->mutex);
  shared_->waiting.push_back(std::move(grammar));
  if (shared_->waiting.size() == 1) std::thread(&Shared::CompileAll, shared_).detach();
}

void GrammarStore::Unload(uint64_t id) {
  const std::lock_guard lock(shared_->mutex);
  shared_->held.erase(id);
}

int64_t GrammarStore::Compiled(Duration patience) const {
  std::unique_lock lock(shared_->mutex);
  const int64_t before = shared_->compiled;
  if (patience > Duration{}) {
    shared_->changed.wait_for(
        lock, patience, [&] { return shared_->waiting.empty() || shared_->compiled > before; });
  }
  if (!shared_->failure.empty())
    throw Error("A grammar did not compile: {}. Check this node's memory.", shared_->failure);
  return shared_->compiled;
}

std::shared_ptr<const text::CompiledGrammar> GrammarStore::Find(uint64_t id) const {
  const std::lock_guard lock(shared_->mutex);
  const auto found = shared_->held.find(id);
  return found == shared_->held.end() ? nullptr : found->second;
}

}  // namespace ringlet::worker
