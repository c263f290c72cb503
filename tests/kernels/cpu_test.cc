// The parts of the CPU back end that Backend does not show.
#include <array>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <limits>

#include <gtest/gtest.h>

#include "kernels/check/kernel_checks.h"
#include "kernels/cpu/simd.h"
#include "kernels/cpu/thread_pool.h"
#include "tests/kernels/agreement.h"

namespace ringlet::kernels {

namespace {

// The others differ from one of these only where they may round.
std::vector<const Simd*> WithOwnFloatLoops() {
  std::vector<const Simd*> sets = SupportedSimd();
  const auto repeats = std::ranges::unique(sets, {}, &Simd::multiply);
  sets.erase(repeats.begin(), repeats.end());
  return sets;
}

}  // namespace

Backends BackendsUnderTest() {
  Backends backends;
  for (const Simd* simd : WithOwnFloatLoops()) {
    for (const int threads : {1, 2, 3}) {
      backends.tuned.push_back(std::make_unique<CpuBackend>(threads, Activations::kF32, *simd));
    }
  }
  return backends;
}

namespace {

// One of its norms has the wrong epsilon.
TEST(KernelChecks, NameTheKernelThatIsWrong) {
  CpuBackend backend(1);
  backend.HcCoefficients.Wrap(
      [](auto& kernel, auto residual, HcWeights weights, auto coefficients) {
        weights.norm_epsilon = 1e-3F;
        kernel(residual, weights, coefficients);
      });
  std::vector<std::string> failed;
  for (const KernelCheck& check : CheckKernels(backend, Activations::kF32)) {
    if (!check.passed()) failed.push_back(check.name);
  }
  EXPECT_EQ(failed, std::vector<std::string>{"hyper-connections and Engram"});
}

TEST(KernelChecks, PassWithEverySetThatRounds) {
  for (const Simd* simd : SupportedSimd()) {
    CpuBackend backend(2, Activations::kMayRound, *simd);
    for (const KernelCheck& check : CheckKernels(backend, Activations::kMayRound)) {
      EXPECT_TRUE(check.passed()) << simd->name << ": " << check.name << " " << check.error;
    }
  }
}

// So that a run under an emulator cannot pass for lack of the instructions that it is meant for.
TEST(Simd, TheFastestIsTheOneExpected) {
  const char* expected = std::getenv("RINGLET_EXPECTED_KERNELS");
  if (expected == nullptr) GTEST_SKIP() << "RINGLET_EXPECTED_KERNELS names none.";
  EXPECT_STREQ(SupportedSimd().front()->name, expected);
}

constexpr float kInfinity = std::numeric_limits<float>::infinity();

float Exp(const Simd& simd, float x) {
  float y = 0;
  simd.sum_exp(&x, 0, 1, 1, &y);
  return y;
}

TEST(Simd, ExpIsWithinTwoUlp) {
  for (const Simd* simd : SupportedSimd()) {
    double worst = 0;
    for (uint32_t bits = 0; bits <= std::bit_cast<uint32_t>(88.0F); bits += 4099) {
      for (const float x : {std::bit_cast<float>(bits), -std::bit_cast<float>(bits)}) {
        if (x < -87.6F) continue;
        const double exact = std::exp(double{x});
        const double ulp = std::ldexp(1.0, std::max(std::ilogb(exact), -126) - 23);
        worst = std::max(std::fabs(Exp(*simd, x) - exact) / ulp, worst);
        ASSERT_LE(worst, 2) << simd->name << " at " << x;
      }
    }
  }
}

TEST(Simd, ExpSaturatesAndKeepsNan) {
  for (const Simd* simd : SupportedSimd()) {
    SCOPED_TRACE(simd->name);
    EXPECT_EQ(Exp(*simd, 0), 1);
    for (const float x : {-87.7F, -1000.0F, -kInfinity}) EXPECT_EQ(Exp(*simd, x), 0);
    for (const float x : {88.0F, 1000.0F, kInfinity}) {
      EXPECT_FLOAT_EQ(Exp(*simd, x), std::exp(88.0F));
    }
    EXPECT_TRUE(std::isnan(Exp(*simd, std::nanf(""))));
  }
}

TEST(Simd, AddKeepsTheOrderAndRoundsAsItPublishes) {
  // Ties in both directions, overflow, a NaN that rounding would turn into zero, a ragged end.
  const std::array<float, 11> own = {0x1.01p0F,  0x1.03p0F,
                                     -0x1.01p0F, 0x1.fffffep127F,
                                     kInfinity,  std::bit_cast<float>(0xFFFFFFFF),
                                     0.1F,       1,
                                     1,          0.3F,
                                     0x1.03p0F};
  const std::array<float, 11> second = {0, 0, 0, 0, 0, 0, 2, 0x1p25F, 0x1p25F, 3, 0};
  std::array<uint16_t, 11> third = {};
  third[7] = third[8] = FloatToBf16(-0x1p25F);
  for (const Simd* simd : SupportedSimd()) {
    std::array<float, 11> keep = own;
    std::array<uint16_t, 11> narrow;
    std::array<float, 11> wide;
    const std::array<Addend, 3> addends = {
        {{keep.data(), false}, {second.data(), false}, {third.data(), true}}};
    simd->add(addends.data(), 3, 11, wide.data(), false, nullptr);
    simd->add(addends.data(), 3, 11, narrow.data(), true, keep.data());
    for (size_t i = 0; i < own.size(); ++i) {
      SCOPED_TRACE(testing::Message() << simd->name << " at " << i);
      const float sum = own[i] + second[i] + Bf16ToFloat(third[i]);
      EXPECT_TRUE(std::isnan(sum) ? std::isnan(wide[i]) : wide[i] == sum);
      EXPECT_EQ(narrow[i], FloatToBf16(sum));
      EXPECT_EQ(std::bit_cast<uint32_t>(keep[i]), uint32_t{narrow[i]} << 16);
    }
  }
}

TEST(ThreadPool, RunsEachIterationOnceBeforeReturning) {
  for (const int threads : {1, 2, 5}) {
    ThreadPool pool(threads);
    for (int loop = 0; loop < 5000; ++loop) {
      // Now and then the helpers fall asleep, or the caller does while it waits for one.
      const auto doze = [&](int phase) {
        if (loop % 500 == phase) std::this_thread::sleep_for(std::chrono::milliseconds(3));
      };
      doze(0);
      std::vector<int> calls(loop % 13);
      pool.For(std::ssize(calls), [&](int64_t i) {
        if (i < 2) doze(1);
        if (i == 1) doze(1);
        ++calls[i];
      });
      ASSERT_EQ(calls, std::vector<int>(calls.size(), 1));
    }
  }
}

// Each iteration waits for all the others, so a helper that is never woken hangs the test.
TEST(ThreadPool, UsesEveryThreadFromItsFirstMomentToItsLast) {
  for (int life = 0; life < 100; ++life) {
    ThreadPool pool(3);
    if (life % 10 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(3));
    std::atomic<int> arrived = 0;
    pool.For(3, [&](int64_t) {
      ++arrived;
      while (arrived < 3) std::this_thread::yield();
    });
    ASSERT_EQ(arrived, 3);
  }
}

}  // namespace
}  // namespace ringlet::kernels
