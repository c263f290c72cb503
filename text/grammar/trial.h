#pragma once

#include <chrono>

#include "core/units.h"
#include "text/grammar/compiler.h"

namespace ringlet::text {

// Finds out whether a client's grammar is safe to give to the workers. It compiles it for a sample
// of the vocabulary, in a process of its own, which is ended if it passes a limit.
class GrammarTrial {
 public:
  static constexpr int64_t kOneTokenIn = 8;
  static constexpr auto kMaxTime = std::chrono::seconds(3);  // Of a processor, for that sample.
  static constexpr int64_t kMaxWorkingBytes = 512 * kMiB;
  static constexpr int64_t kMaxCompiledBytes = 64 * kMiB;

  explicit GrammarTrial(std::shared_ptr<const TokenTable> tokens);

  // Returns Grammar::bytes. Throws InputError, whose message goes after the name of a field.
  int64_t Run(const GrammarSource& source);

 private:
  GrammarCompiler compiler_;
};

}  // namespace ringlet::text
