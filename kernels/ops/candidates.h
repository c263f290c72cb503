#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// Some operations have several kernels. The general one takes every shape. Any other is a
// candidate, which is used only once it has agreed with the general one on this device.
namespace ringlet::kernels {

// A kind of work for which one candidate is chosen.
enum class KernelSlot : uint8_t {
  kDenseDecode,
  kExpertsDecode,
  kDensePrefill,
  kExpertsPrefill,
  kAttention,
  kIndexer,
  kLaunch,  // Its tuned candidate is programmatic dependent launch.
};
inline constexpr std::array kKernelSlots = {KernelSlot::kDenseDecode,  KernelSlot::kExpertsDecode,
                                            KernelSlot::kDensePrefill, KernelSlot::kExpertsPrefill,
                                            KernelSlot::kAttention,    KernelSlot::kIndexer,
                                            KernelSlot::kLaunch};

// Each of the last two leaves to kTuned the matrices that it does not take, as kTuned does to
// kGeneral.
enum class KernelCandidate : uint8_t { kGeneral, kTuned, kBlockScaled, kCublas };
inline constexpr std::array kKernelCandidates = {KernelCandidate::kGeneral, KernelCandidate::kTuned,
                                                 KernelCandidate::kBlockScaled,
                                                 KernelCandidate::kCublas};

constexpr bool IsPrefill(KernelSlot slot) {
  return slot == KernelSlot::kDensePrefill || slot == KernelSlot::kExpertsPrefill;
}

constexpr bool Competes(KernelCandidate candidate, KernelSlot slot) {
  if (candidate == KernelCandidate::kCublas) return slot == KernelSlot::kDensePrefill;
  return candidate != KernelCandidate::kBlockScaled || slot <= KernelSlot::kExpertsPrefill;
}

// An array with an element for each of `kAll`.
template <const auto& kAll, class T>
struct EnumArray {
  using Key = typename std::decay_t<decltype(kAll)>::value_type;

  T& operator[](Key key) { return all[static_cast<size_t>(key)]; }
  const T& operator[](Key key) const { return all[static_cast<size_t>(key)]; }
  bool operator==(const EnumArray&) const = default;

  std::array<T, kAll.size()> all{};
};
template <class T>
using PerSlot = EnumArray<kKernelSlots, T>;
template <class T>
using PerCandidate = EnumArray<kKernelCandidates, T>;

// Ranks must have the same, since it decides the last bits of their routers.
struct KernelChoice {
  PerSlot<KernelCandidate> of;
  int multiprocessors = 1;  // That grids are sized for.

  bool operator==(const KernelChoice&) const = default;
};

// Whether a device can run a candidate.
struct Readiness {
  enum class State { kAbsent, kInSoftware, kReady, kFaulty };

  State state = State::kAbsent;
  std::string why;      // If it is absent or faulty. Worded to follow a colon.
  int64_t version = 0;  // Of the library that it comes from, if any.
};

// An empty one is left to the timings.
using KernelWishes = PerSlot<std::optional<KernelCandidate>>;

std::string_view NameOf(KernelSlot slot);
std::string_view NameOf(KernelCandidate candidate);
// As --kernels takes it.
std::string ToString(const KernelChoice& choice);

// The value of --kernels: items with commas between, of which later ones win. An item is
// SLOT=CANDIDATE, or a candidate for all slots, and `auto` may stand for a candidate. Throws
// InputError.
KernelWishes ParseKernelWishes(std::string_view text);

}  // namespace ringlet::kernels
