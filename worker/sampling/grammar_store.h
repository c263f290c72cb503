#pragma once

#include <memory>

#include "core/clock.h"
#include "core/extent.h"
#include "text/grammar/compiler.h"

namespace ringlet::worker {

// The grammars that a worker holds, compiled for its share of the vocabulary. They compile in
// order, on a thread that no step waits for. The scheduler bounds their number and size.
class GrammarStore {
 public:
  GrammarStore(std::shared_ptr<const text::TokenTable> tokens, Extent<Vocabulary> share);
  // Nothing can interrupt a compilation, so one that is under way is left behind to finish.
  ~GrammarStore();

  void Load(Grammar grammar);
  void Unload(uint64_t id);
  // How many loads have ended. It waits so long for any that has not. Throws if one has failed.
  int64_t Compiled(Duration patience = {}) const;
  // Null unless it has been compiled.
  std::shared_ptr<const text::CompiledGrammar> Find(uint64_t id) const;

 private:
  struct Shared;
  std::shared_ptr<Shared> shared_;
};

}  // namespace ringlet::worker
