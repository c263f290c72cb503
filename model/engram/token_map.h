#pragma once

#include <cstdint>
#include <vector>

#include "text/tokenizer/tokenizer.h"

namespace ringlet::model {

// The number that Engram hashes in place of each id below `vocabulary`. Tokens that differ only in
// case, accents, width or white space share one. Numbers count from 0 in order of first appearance,
// so the largest plus one must equal the config's `engram_compressed_vocab_size`: check that, as a
// wrong map fails in no other way. Throws InputError if the tokenizer lacks one of the ids.
std::vector<int32_t> MakeTokenMap(const text::Tokenizer& tokenizer, int64_t vocabulary);

}  // namespace ringlet::model
