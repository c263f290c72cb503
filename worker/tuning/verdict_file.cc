#include "worker/tuning/verdict_file.h"

#include <nlohmann/json.hpp>

#include "core/error.h"
#include "core/json_file.h"
#include "core/log.h"
#include "core/os/file.h"

namespace ringlet::worker {
namespace {

constexpr int kVerdictFormat = 1;
constexpr std::array<std::string_view, 3> kResults = {"untried", "sound", "failed"};

}  // namespace

nlohmann::json ToJson(const kernels::Verdicts& verdicts) {
  nlohmann::json all = nlohmann::json::object();
  for (const kernels::KernelSlot slot : kernels::kKernelSlots) {
    for (const kernels::KernelCandidate candidate : kernels::kKernelCandidates) {
      const auto& [state, seconds, why, version] = verdicts[slot][candidate];
      if (state == kernels::Verdict::State::kUntried && why.empty()) continue;
      all[NameOf(slot)][NameOf(candidate)] = {{"result", kResults[static_cast<size_t>(state)]},
                                              {"seconds", seconds},
                                              {"detail", why},
                                              {"version", version}};
    }
  }
  return all;
}

kernels::Verdicts VerdictFile::Read() const try {
  kernels::Verdicts verdicts;
  if (path_.empty() || !Present(path_)) return verdicts;
  const nlohmann::json file = WithIntegers(ReadJsonObject(path_), {"seconds"});
  if (file.at("format") != kVerdictFormat || file.at("stamp") != stamp_) return verdicts;
  for (const kernels::KernelSlot slot : kernels::kKernelSlots) {
    const auto of_slot = file.at("candidates").value(NameOf(slot), nlohmann::json::object());
    for (const kernels::KernelCandidate candidate : kernels::kKernelCandidates) {
      const auto found = of_slot.find(NameOf(candidate));
      if (found == of_slot.end() || !Competes(candidate, slot)) continue;
      const auto result = std::ranges::find(kResults, found->at("result").get<std::string>());
      const double seconds = found->at("seconds");
      if (result == kResults.end() || !(seconds >= 0 && seconds < 1e6)) continue;
      verdicts[slot][candidate] = {static_cast<kernels::Verdict::State>(result - kResults.begin()),
                                   seconds, found->at("detail"), found->at("version")};
    }
  }
  return verdicts;
} catch (const std::exception&) {
  LogWarning("{} is damaged or unreadable, so the kernels are tried again.", path_.string());
  return {};
}

void VerdictFile::Write(const kernels::Verdicts& verdicts) const try {
  if (path_.empty() || unwritable_) return;
  create_directories(path_.parent_path());
  const nlohmann::json file = {
      {"format", kVerdictFormat}, {"stamp", stamp_}, {"candidates", ToJson(verdicts)}};
  WriteFile(path_, file.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + "\n");
} catch (const std::exception& error) {
  unwritable_ = true;
  LogWarning(
      "The kernels will be tried at every start, unless XDG_CACHE_HOME names a folder that "
      "can be written: {}",
      error.what());
}

}  // namespace ringlet::worker
