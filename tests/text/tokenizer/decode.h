#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "text/tokenizer/text_stream.h"

namespace ringlet::text {

inline std::string Decode(const Tokenizer& tokenizer, std::span<const int32_t> ids) {
  TextStream stream(tokenizer);
  std::string text;
  for (const int32_t id : ids) text += stream.Push(id);
  return text + stream.Finish();
}

}  // namespace ringlet::text
