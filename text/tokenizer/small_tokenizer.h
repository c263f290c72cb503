#pragma once

#include <cstdint>
#include <string>

namespace ringlet::text {

// The text of a tokenizer.json with exactly `vocab_size` ids, for models with random weights.
// Id 0 is the special token <|endoftext|>, id 1 + b is the byte b, and every later id is a made-up
// word. Throws InputError unless `vocab_size` is between 257 and 1,048,576.
std::string SmallTokenizerJson(int64_t vocab_size);

}  // namespace ringlet::text
