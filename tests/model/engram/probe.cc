#include <exception>
#include <iostream>
#include <string>
#include <string_view>

#include <nlohmann/json.hpp>

#include "model/engram/token_key.h"
#include "model/engram/token_map.h"

namespace {

constexpr std::string_view kUsage =
    "engram_probe map FILE   prints the token map of a tokenizer.json\n"
    "engram_probe keys       prints the key of each string in the JSON list on stdin\n";

}  // namespace

int main(int argc, char** argv) try {
  std::ios::sync_with_stdio(false);
  const std::string_view command = argc > 1 ? argv[1] : "";
  if (command == "map" && argc == 3) {
    const ringlet::text::Tokenizer tokenizer(argv[2]);
    std::cout << nlohmann::json(ringlet::model::MakeTokenMap(tokenizer, tokenizer.size()));
  } else if (command == "keys" && argc == 2) {
    nlohmann::json texts = nlohmann::json::parse(std::cin);
    for (nlohmann::json& text : texts) text = ringlet::model::TokenKey(text.get<std::string>());
    std::cout << texts;
  } else {
    std::cerr << kUsage;
    return 2;
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
