#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "core/constraint.h"
#include "text/grammar/token_table.h"

// XGrammar, which stays behind this header.
namespace ringlet::text {

// An answer of a GrammarSource may be two grammars with this byte between them, which no UTF-8
// has. They are matched in turn. That lets markup follow a client's own grammar.
inline constexpr char kGrammarJoint = '\xFF';

// Immutable, so any thread may use it.
struct CompiledGrammar;
int64_t BytesOf(const CompiledGrammar& grammar);

// Compiles for some of a vocabulary. Time and memory are in proportion to that share.
class GrammarCompiler {
 public:
  GrammarCompiler(std::shared_ptr<const TokenTable> tokens,
                  const std::function<bool(int64_t id)>& in_share);
  ~GrammarCompiler();

  // Throws InputError for a source that is malformed, or of which a part would be ignored. Nothing
  // bounds or interrupts it, so give it only what has passed a GrammarTrial.
  std::shared_ptr<const CompiledGrammar> Compile(const GrammarSource& source);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

// Follows one reply through a grammar. Tokens are those of the whole vocabulary.
class GrammarMatcher {
 public:
  explicit GrammarMatcher(std::shared_ptr<const CompiledGrammar> grammar);
  ~GrammarMatcher();

  // False, with no change, if the grammar does not allow the token.
  bool Accept(int32_t token);
  void RollBack(int64_t tokens);
  // Whether the reply may end here.
  bool complete() const;
  // Sets the bits of the tokens that may come next, the lowest first, and clears the others. It is
  // right only for the share that the grammar was compiled for, and lasts until the next call.
  std::span<const uint32_t> NextTokens();

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace ringlet::text
