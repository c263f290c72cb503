#pragma once

#include <map>
#include <span>

#include "core/step.h"
#include "core/units.h"

namespace ringlet::coordinator {

// Which grammars the workers of one epoch hold. A step may carry one for them to compile, and each
// result says how many they have finished. So a request waits for its grammar, and no step does.
class GrammarLedger {
 public:
  static constexpr int64_t kMaxBytes = 256 * kMiB;
  static constexpr int64_t kLeastBytes = kMiB;  // That a grammar counts as.

  // Has `step` load the first of `wanted` that the workers lack, if there is room. It makes that by
  // unloading those that are not wanted, and have not been for longest.
  void Order(std::span<const Grammar* const> wanted, Step& step);
  // The least StepResult::grammars of all ranks.
  void OnCompiled(int64_t count) { compiled_ = count; }

  bool compiling() const { return compiled_ < loads_; }
  bool IsReady(const Grammar& grammar) const;

 private:
  struct Entry {
    int64_t load = 0;  // From 1 on.
    int64_t bytes = 0;
    uint64_t last_wanted = 0;  // A step's number.
  };

  std::map<uint64_t, Entry> entries_;
  int64_t bytes_ = 0;
  int64_t loads_ = 0;
  int64_t compiled_ = 0;
};

}  // namespace ringlet::coordinator
