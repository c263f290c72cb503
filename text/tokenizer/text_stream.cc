#include "text/tokenizer/text_stream.h"

#include <string_view>
#include <utility>

#include "text/tokenizer/utf8.h"

namespace ringlet::text {
namespace {

constexpr std::string_view kReplacement = "\uFFFD";

}  // namespace

std::string TextStream::Push(int32_t id, bool skip_special) {
  if (skip_special && tokenizer_->IsSpecial(id)) return {};
  const std::string bytes = std::exchange(unfinished_, {}).append(tokenizer_->TokenBytes(id));
  std::string text;
  for (std::string_view rest = bytes; !rest.empty();) {
    const Utf8Unit unit = FirstUtf8Unit(rest);
    switch (unit.kind) {
      case Utf8Unit::Kind::kCharacter:
        text += rest.substr(0, unit.size);
        break;
      case Utf8Unit::Kind::kInvalid:
        text += kReplacement;
        break;
      case Utf8Unit::Kind::kUnfinished:
        unfinished_ = rest;
        break;
    }
    rest.remove_prefix(unit.size);
  }
  return text;
}

std::string TextStream::Finish() {
  return std::string(std::exchange(unfinished_, {}).empty() ? "" : kReplacement);
}

}  // namespace ringlet::text
