// The input is a value of --kernels and, as a second field, an optional file of verdicts.
#include "core/check.h"
#include "tests/fuzz/target.h"
#include "worker/tuning/verdict_file.h"

namespace ringlet::fuzz {
namespace {

void Run(std::string_view bytes) {
  Input input(bytes);
  const kernels::KernelWishes wishes = kernels::ParseKernelWishes(input.Field());
  const kernels::Verdicts verdicts =
      worker::VerdictFile(PutInScratch("verdicts.json", input.rest()), "a").Read();
  for (const kernels::KernelSlot slot : kernels::kKernelSlots) {
    RINGLET_CHECK(!wishes[slot] || Competes(*wishes[slot], slot));
    for (const kernels::KernelCandidate candidate : kernels::kKernelCandidates) {
      const kernels::Verdict& verdict = verdicts[slot][candidate];
      RINGLET_CHECK(verdict.state == kernels::Verdict::State::kUntried ||
                    (Competes(candidate, slot) && verdict.seconds >= 0));
    }
  }
}

std::vector<std::string> Seeds() {
  const std::string file = R"({"format": 1, "stamp": "a", "candidates": {"attention": {"tuned":
      {"result": "sound", "seconds": 0.5, "detail": "", "version": 0}}}})";
  return {std::string("auto") + '\0' + file,
          std::string("cublas, launch=general,indexer=auto") + '\0' + file};
}

}  // namespace

const Target kKernelChoice = {"kernel_choice", Run, Seeds};

}  // namespace ringlet::fuzz
