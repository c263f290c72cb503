#pragma once

#include <bit>
#include <string>

#include <fmt/core.h>

#include "core/hash.h"

namespace ringlet::cli {

// Of the bits of log-probabilities. In exact mode, two clusters can be compared by it.
class LogprobHash {
 public:
  void Add(const auto& logprobs) {
    for (const float logprob : logprobs) state_ = Mix(state_, std::bit_cast<uint32_t>(logprob));
  }
  std::string text() const { return fmt::format("{:016x}", state_); }

 private:
  uint64_t state_ = 0;
};

}  // namespace ringlet::cli
