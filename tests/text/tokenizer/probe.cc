#include <exception>
#include <iostream>
#include <string>
#include <string_view>
#include <vector>

#include <nlohmann/json.hpp>

#include "tests/text/tokenizer/decode.h"
#include "text/tokenizer/small_tokenizer.h"
#include "text/tokenizer/tokenizer.h"

namespace {

constexpr std::string_view kUsage =
    "tokenizer_probe encode FILE   prints ids and their decoding for each JSON string on stdin\n"
    "tokenizer_probe small SIZE    prints the synthetic tokenizer.json\n";

void EncodeLines(const ringlet::text::Tokenizer& tokenizer) {
  for (std::string line; std::getline(std::cin, line);) {
    const auto text = nlohmann::json::parse(line).get<std::string>();
    const std::vector<int32_t> ids = tokenizer.Encode(text, /*add_special_tokens=*/true);
    std::cout << nlohmann::json{{"ids", ids}, {"decoded", Decode(tokenizer, ids)}} << '\n';
  }
}

}  // namespace

int main(int argc, char** argv) try {
  std::ios::sync_with_stdio(false);
  const std::string_view command = argc == 3 ? argv[1] : "";
  if (command == "encode") {
    EncodeLines(ringlet::text::Tokenizer(argv[2]));
  } else if (command == "small") {
    std::cout << ringlet::text::SmallTokenizerJson(std::stoll(argv[2]));
  } else {
    std::cerr << kUsage;
    return 2;
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
