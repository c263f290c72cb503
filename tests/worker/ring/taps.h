#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include <nlohmann/json.hpp>

#include "kernels/ops/backend.h"

namespace ringlet {

// What ring_probe does to its ranks' back ends, which must be the host's.
class Taps {
 public:
  bool resets_state = false;  // A planted fault: no step sees the recurrent state of the last.

  void Attach(kernels::Backend& backend) {
    if (resets_state) {
      backend.DeltaRule.Wrap([&backend](auto& kernel, auto& state, auto&&... rest) {
        backend.Zero(state.states.Flat());
        kernel(state, rest...);
      });
    }
    backend.ChooseTokens.Wrap(
        [this, place = std::make_shared<int>()](auto& kernel, auto& shard, auto&&... rest) {
          const bool drafts = shard.penalties.data == nullptr;
          if (drafts) Record(shard, *place);
          *place = drafts ? *place + 1 : 0;
          kernel(shard, rest...);
        });
  }

  // The logits of a drafter's guesses since the last call, for a sequence that ran alone.
  nlohmann::json TakeGuesses() {
    const std::scoped_lock lock(mutex_);
    auto guesses = nlohmann::json::array();
    for (const auto& [at, logits] : std::exchange(guesses_, {}))
      guesses.push_back({{"known", at.first}, {"place", at.second}, {"logits", logits}});
    return guesses;
  }

 private:
  void Record(const kernels::LogitShard& shard, int place) {
    const std::scoped_lock lock(mutex_);
    std::vector<float>& logits = guesses_[{shard.rows[0].position + 1 - place, place}];
    logits.resize(std::max<size_t>(logits.size(), shard.tokens.end));
    std::copy_n(shard.logits.data, shard.tokens.size(), logits.data() + shard.tokens.begin);
  }

  std::mutex mutex_;
  // By the count of tokens that were known, and the place in the draft.
  std::map<std::pair<int, int>, std::vector<float>> guesses_;
};

}  // namespace ringlet
