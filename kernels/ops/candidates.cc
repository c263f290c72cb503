#include "kernels/ops/candidates.h"

#include <vector>

#include <boost/algorithm/string.hpp>
#include <fmt/ranges.h>

#include "core/error.h"

namespace ringlet::kernels {
namespace {

constexpr PerSlot<std::string_view> kSlotNames = {{"dense-decode", "experts-decode",
                                                   "dense-prefill", "experts-prefill", "attention",
                                                   "indexer", "launch"}};
constexpr PerCandidate<std::string_view> kCandidateNames = {
    {"general", "tuned", "block-scaled", "cublas"}};

KernelSlot SlotNamed(std::string_view name) {
  for (const KernelSlot slot : kKernelSlots) {
    if (NameOf(slot) == name) return slot;
  }
  throw InputError("--kernels has no slot '{}'. Use one of: {}.", name,
                   fmt::join(kSlotNames.all, ", "));
}

std::optional<KernelCandidate> CandidateNamed(std::string_view name) {
  if (name == "auto") return std::nullopt;
  for (const KernelCandidate candidate : kKernelCandidates) {
    if (NameOf(candidate) == name) return candidate;
  }
  throw InputError("--kernels has no candidate '{}'. Use one of: auto, {}.", name,
                   fmt::join(kCandidateNames.all, ", "));
}

}  // namespace

std::string_view NameOf(KernelSlot slot) { return kSlotNames[slot]; }
std::string_view NameOf(KernelCandidate candidate) { return kCandidateNames[candidate]; }

std::string ToString(const KernelChoice& choice) {
  PerSlot<std::string> items;
  for (const KernelSlot slot : kKernelSlots)
    items[slot] = fmt::format("{}={}", NameOf(slot), NameOf(choice.of[slot]));
  return fmt::to_string(fmt::join(items.all, ","));
}

KernelWishes ParseKernelWishes(std::string_view text) {
  KernelWishes wishes;
  std::vector<std::string> items;
  for (const std::string& item : boost::split(items, text, [](char c) { return c == ','; })) {
    const size_t equals = item.find('=');
    if (equals == std::string::npos) {
      const std::optional wish = CandidateNamed(boost::trim_copy(item));
      for (const KernelSlot slot : kKernelSlots)
        wishes[slot] = wish && !Competes(*wish, slot) ? KernelCandidate::kTuned : wish;
      continue;
    }
    const KernelSlot slot = SlotNamed(boost::trim_copy(item.substr(0, equals)));
    const std::optional wish = CandidateNamed(boost::trim_copy(item.substr(equals + 1)));
    if (wish && !Competes(*wish, slot)) {
      throw InputError("--kernels: {} has no {} kernel. Use auto, general or tuned for it.",
                       NameOf(slot), NameOf(*wish));
    }
    wishes[slot] = wish;
  }
  return wishes;
}

}  // namespace ringlet::kernels
