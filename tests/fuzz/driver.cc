// libFuzzer's entry points, for the target that RINGLET_FUZZ_TARGET names. `--seeds=FOLDER` writes
// the target's seeds there and exits.
#include <array>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <random>
#include <span>

#include "core/error.h"
#include "tests/fuzz/target.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace ringlet::fuzz {
namespace {

const Target& kTarget = RINGLET_FUZZ_TARGET;

constexpr auto kValues = std::to_array<std::string_view>({"0",
                                                          "1",
                                                          "-1",
                                                          "2",
                                                          "3",
                                                          "4",
                                                          "0.5",
                                                          "16",
                                                          "32",
                                                          "128",
                                                          "255",
                                                          "1024",
                                                          "65536",
                                                          "2147483647",
                                                          "4294967296",
                                                          "9223372036854775807",
                                                          "-9223372036854775808",
                                                          "18446744073709551615",
                                                          "1e-36",
                                                          "1e37",
                                                          "1e308",
                                                          "-1e308",
                                                          "null",
                                                          "true",
                                                          "false",
                                                          "[]",
                                                          "{}",
                                                          "[0]",
                                                          "[1, 1]",
                                                          "\"\""});

// The lines of libFuzzer's dictionary, each a string in quotes.
std::vector<std::string>& Words() {
  static std::vector<std::string> words;
  return words;
}

// The strings, numbers, words and closing braces of JSON.
std::vector<std::string_view> TokensOf(std::string_view json) {
  std::vector<std::string_view> tokens;
  for (size_t at = 0; (at = json.find_first_not_of("{[]:, \n", at)) < json.size();) {
    size_t end = at + 1;
    if (json[at] == '"') {
      while (end < json.size() && json[end] != '"') end += json[end] == '\\' ? 2 : 1;
      ++end;
    } else if (json[at] != '}') {
      end = json.find_first_of("{}[]:, \n", end);
    }
    tokens.push_back(json.substr(at, end - at));
    at = end;
  }
  return tokens;
}

// Replaces a key or a value, or adds a member. Few changes of single bytes leave JSON valid.
std::string MutateJson(std::string_view input, std::minstd_rand& random) {
  const auto any = [&](const auto& all) { return all[random() % all.size()]; };
  const std::vector<std::string_view> tokens = TokensOf(input);
  if (tokens.empty() || Words().empty()) return std::string(input);
  const std::string_view token = any(tokens);
  const size_t at = token.data() - input.data();
  std::string value(random() % 4 == 0 ? any(tokens) : any(kValues));
  if (token == "}") {
    value = fmt::format(", {}: {}}}", any(Words()), random() % 4 == 0 ? any(Words()) : value);
  } else if (input.substr(at + token.size()).starts_with(':') ||
             (token.starts_with('"') && random() % 2 == 0)) {
    value = any(Words());
  }
  return std::string(input).replace(at, token.size(), value);
}

void TakeFlag(std::string_view flag) {
  const std::string value(flag.substr(flag.find('=') + 1));
  if (flag.starts_with("-dict=")) {
    std::ifstream file(value);
    for (std::string line; std::getline(file, line);) Words().push_back(line);
  } else if (flag.starts_with("--seeds=")) {
    int count = 0;
    for (const std::string& seed : kTarget.seeds()) {
      WriteFile(fmt::format("{}/seed-{}", value, count++), seed);
    }
    std::exit(0);
  }
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  for (const char* flag : std::span(*argv, *argc)) TakeFlag(flag);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    kTarget.run({reinterpret_cast<const char*>(data), size});
  } catch (const InputError& error) {
    RINGLET_CHECK(*error.what() != '\0');
  }
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  std::minstd_rand random(seed);
  if (input.starts_with('{') && random() % 3 != 0) {
    const std::string mutated = MutateJson(input, random);
    if (mutated.size() <= max_size) return mutated.copy(reinterpret_cast<char*>(data), max_size);
  }
  return LLVMFuzzerMutate(data, size, max_size);
}

}  // namespace ringlet::fuzz
