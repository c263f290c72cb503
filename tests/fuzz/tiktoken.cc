// The input is a field each for a tokenizer_config.json and for the lines of a tiktoken.model that
// go before those of the 256 bytes, and then a text to encode.
#include <algorithm>

#include "core/error.h"
#include "tests/fuzz/target.h"
#include "text/tokenizer/tokenizer.h"

namespace ringlet::fuzz {
namespace {

// Without these lines, nearly every mutation would be refused.
const std::string& ByteLines() {
  static const std::string lines = [] {
    const std::string file = ReadTestData("tokenizer/kimi/tiktoken.model");
    return file.substr(0, file.find(" 255\n") + 5);
  }();
  return lines;
}

void Run(std::string_view bytes) {
  Input input(bytes);
  PutInScratch("tokenizer_config.json", input.Field());
  const text::Tokenizer tokenizer(
      PutInScratch("tiktoken.model", std::string(input.Field()) + '\n' + ByteLines()));
  text::MarkedText untrusted;
  untrusted.AppendText(input.rest());
  std::string decoded;
  for (const int32_t id : tokenizer.Encode(untrusted)) {
    RINGLET_CHECK(id >= 0 && id < tokenizer.size() && !tokenizer.IsControl(id));
    decoded += tokenizer.TokenBytes(id);
  }
  // An added word is decoded through the byte alphabet, which may change what is not ASCII.
  const auto is_ascii = [](char byte) { return static_cast<uint8_t>(byte) < 0x80; };
  RINGLET_CHECK(decoded == input.rest() || !std::ranges::all_of(input.rest(), is_ascii));
  for (const int32_t id : tokenizer.Encode(input.rest(), /*add_special_tokens=*/true)) {
    RINGLET_CHECK(id >= 0 && id < tokenizer.size());
  }
}

std::vector<std::string> Seeds() {
  const auto seed = [](std::string_view lines, std::string_view text) {
    return fmt::format(R"({{"added_tokens_decoder": {{"259": {{"content": "<|open|>"}},)"
                       R"( "300": {{"content": "[EOS]", "special": true}}}}}}{0}{1}{0}{2})",
                       '\0', lines, text);
  };
  return {seed("YWE= 256\nYWFh 257\nIGFhYQ== 258", "aaaaa aaa's<|open|>  1234\r\n[EOS]"),
          seed("\xEF\xBB\xBF"
               "5p0= 258\r\n\r\n5p2x\t257\r\nw6k= 256\r\n",
               "東京Été e\u0301")};
}

}  // namespace

const Target kTiktoken = {"tiktoken", Run, Seeds};

}  // namespace ringlet::fuzz
