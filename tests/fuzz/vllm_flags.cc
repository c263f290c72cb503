// Each line of the input is an argument of `serve`.
#include "cli/vllm_flags.h"

#include <sstream>

#include "core/check.h"
#include "tests/fuzz/target.h"

namespace ringlet::fuzz {
namespace {

void Run(std::string_view text) {
  std::vector<std::string> arguments;
  std::istringstream lines{std::string(text)};
  for (std::string line; std::getline(lines, line);) arguments.push_back(line);
  cli::VllmFlags flags;
  RINGLET_CHECK(flags.Translate(arguments).size() <= 2 * arguments.size());
  flags.CheckRefused();
}

std::vector<std::string> Seeds() {
  return {"m\n-tp\n2\n--max_model_len=1k\n--no-async-scheduling\n-O3\n--api-key\na\nb",
          "--model\nm\n--hf-overrides\n{\"a\": "
          "1}\n--hf-overrides.b.c+=2\n--cudagraph-capture-sizes\n1\n2",
          "-sc.method\nngram\n--limit-mm-per-prompt\n{\"image\": 0}\n--dtype=auto"};
}

}  // namespace

const Target kVllmFlags = {"vllm_flags", Run, Seeds};

}  // namespace ringlet::fuzz
