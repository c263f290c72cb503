#include "coordinator/planner/node_presets.h"

#include <array>

#include "core/error.h"
#include "core/units.h"

namespace ringlet::coordinator {
namespace {

constexpr NodePreset Gb10(std::string_view name) {
  return {name, 121 * kGiB, 273e9, {96e12, 237e9, 24e9, /*measured=*/true}, /*switchless=*/true};
}

constexpr std::array kPresets = {
    Gb10("dgx-spark"),
    Gb10("gb10"),
    NodePreset{"rtx-pro-6000", 97'887 * kMiB, 1792e9, {503e12, 1792e9, 63e9}},
    NodePreset{"rtx-5090", 32'607 * kMiB, 1792e9, {209e12, 1792e9, 63e9}},
    NodePreset{"h100", 81'559 * kMiB, 3350e9, {989e12, 3350e9, 450e9}},
    NodePreset{"h100-pcie", 81'559 * kMiB, 2000e9, {756e12, 2000e9, 63e9}},
    NodePreset{"h200", 143'771 * kMiB, 4800e9, {989e12, 4800e9, 450e9}},
};

}  // namespace

const NodePreset& FindNodePreset(std::string_view name) {
  for (const NodePreset& preset : kPresets) {
    if (preset.name == name) return preset;
  }
  throw InputError("'{:.60}' is not a kind of node. Use one of {}; or give --memory.", name,
                   NodePresets());
}

std::string NodePresets() {
  std::string names;
  for (const NodePreset& preset : kPresets) {
    names += fmt::format("{}{}", names.empty() ? "" : ", ", preset.name);
  }
  return names;
}

}  // namespace ringlet::coordinator
