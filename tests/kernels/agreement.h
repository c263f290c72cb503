#pragma once

#include <bit>
#include <functional>
#include <map>

#include <gtest/gtest.h>

#include "kernels/check/rig.h"
#include "kernels/cpu/cpu_backend.h"
#include "kernels/reference/reference_backend.h"
#include "tests/support/draw.h"

// What every back end must do. A new one is a program of these tests with its own
// BackendsUnderTest.
namespace ringlet::kernels {

struct Backends {
  using List = std::vector<std::unique_ptr<Backend>>;

  List tuned;
  List rounding;  // These may round both sides of a product to 16 bits.
  std::string why_none;
};
Backends BackendsUnderTest();

// The relative error of one F32 operation.
inline constexpr double kRounding = 0x1p-24;

// An output may be off by `roundings` times kRounding of its magnitude. Where none is given, that
// is the reference's output for operands without their signs.
struct Tolerance {
  int64_t roundings = 0;
  double magnitude = 0;
};

inline DType AnyType() { return OneOf({DType::kF32, DType::kBf16, DType::kF16}); }

// As often empty or within a few lanes as spanning several tiles.
inline int64_t AnySize(int64_t most) { return Between(0, OneOf({int64_t{9}, most})); }

inline bool SameBits(const Floats& a, const Floats& b) {
  const auto bits = [](float value) { return std::bit_cast<uint32_t>(value); };
  return std::ranges::equal(a, b, {}, bits, bits);
}

class BackendTest : public testing::Test {
 protected:
  void SetUp() override {
    if (tuned.empty()) GTEST_SKIP() << backends.why_none;
  }

  // Each back end is near the reference, and keeps its promises about bits: the same as any other
  // of its arithmetic, and the same in smaller batches.
  void AssertAgreement(Tolerance tolerance, const std::function<Floats(Rig&)>& operation) {
    const auto run = [&](Rig rig) { return operation(rig); };
    const auto seed = static_cast<uint64_t>(Between(0, 1 << 30));
    const int64_t batch = Between(1, 8);
    const Floats expected = run({*reference, seed});
    const Floats magnitudes = tolerance.magnitude > 0
                                  ? Floats(expected.size(), static_cast<float>(tolerance.magnitude))
                                  : run({.backend = *reference, .seed = seed, .magnitudes = true});
    std::map<std::string, Floats> by_arithmetic;
    for (const std::unique_ptr<Backend>& backend : tuned) {
      const Floats got = run({*backend, seed});
      RC_ASSERT(got.size() == expected.size());
      for (size_t i = 0; i < got.size(); ++i) {
        const double allowed = static_cast<double>(tolerance.roundings) * kRounding * magnitudes[i];
        if (std::fabs(double{got[i]} - expected[i]) <= allowed) continue;
        RC_FAIL(fmt::format("{}: output {} is {}, not within {} of {}", backend->arithmetic(), i,
                            got[i], allowed, expected[i]));
      }
      const auto [first, is_new] = by_arithmetic.emplace(backend->arithmetic(), got);
      RC_ASSERT(SameBits(got, first->second));
      if (is_new && backend->batch_invariant()) {
        RC_ASSERT(SameBits(got, run({*backend, seed, batch})));
      }
    }
    for (const std::unique_ptr<Backend>& backend : backends.rounding) {
      AssertNearWhenRounded(run({*backend, seed}), expected, magnitudes, tolerance);
    }
  }

  // Each operand may be off by 2^-9, and a few of them meet in a term. That bound on each output is
  // wide for a long sum, whose errors cancel, so the outputs together must be closer. What is exact
  // stays so.
  static void AssertNearWhenRounded(const Floats& got, const Floats& expected,
                                    const Floats& magnitudes, Tolerance tolerance) {
    RC_ASSERT(got.size() == expected.size());
    const double share = tolerance.roundings == 0
                             ? 0
                             : 0x1p-6 + static_cast<double>(tolerance.roundings) * kRounding;
    double squared_error = 0;
    double squares = 0;
    for (size_t i = 0; i < got.size(); ++i) {
      const double error = std::fabs(double{got[i]} - expected[i]);
      RC_ASSERT(error <= share * magnitudes[i]);
      squared_error += error * error;
      squares += double{expected[i]} * expected[i];
    }
    if (got.size() >= 32) RC_ASSERT(std::sqrt(squared_error) <= 0x1p-6 * std::sqrt(squares));
  }

  const std::unique_ptr<Backend> reference = MakeReferenceBackend();
  const Backends backends = BackendsUnderTest();
  const Backends::List& tuned = backends.tuned;
};

}  // namespace ringlet::kernels
