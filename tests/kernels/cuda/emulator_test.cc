// The emulator shows the mistakes that it is there for, and its 16-bit floats are NVIDIA's.
#include "tests/simt/twins.h"
// It must come first, as in every kernel's source.

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp4.h>
#include <cuda_fp8.h>

#include <set>

#include <gmock/gmock.h>

#include "core/hash.h"
#include "kernels/cuda/decoders.cuh"
#include "tests/support/errors.h"

namespace ringlet::kernels::cuda {
namespace {

// Every result that some of many launches give.
std::set<int> OutcomesOf(void (*kernel)(int*)) {
  Stream stream;
  std::set<int> outcomes;
  for (int launch = 0; launch < 16; ++launch) {
    int outcome = 0;
    Launch(stream, kernel, {.threads = 64, .shared_bytes = 16}, &outcome);
    stream.Wait();
    outcomes.insert(outcome);
  }
  return outcomes;
}

template <bool kBarrier>
void PassOn(int* outcome) {
  if (Thread() == 0) *Shared<int>() = 7;
  if (kBarrier) __syncthreads();
  if (Thread() == 63) *outcome = *Shared<int>();
}

template <int kPending>
void CopyAndRead(int* outcome) {
  alignas(16) static constexpr int kSource[4] = {7};
  if (Thread() != 0) return;
  CopyAsync(Shared<int>(), kSource);
  CommitCopies();
  AwaitCopies<kPending>();
  *outcome = *Shared<int>();
}

TEST(Emulator, AMissingBarrierOrWaitChangesTheResult) {
  EXPECT_EQ(OutcomesOf(PassOn<true>), std::set{7});
  EXPECT_EQ(OutcomesOf(PassOn<false>), (std::set{-1, 7}));
  EXPECT_EQ(OutcomesOf(CopyAndRead<0>), std::set{7});
  EXPECT_EQ(OutcomesOf(CopyAndRead<1>), std::set{-1});
}

TEST(Emulator, DivergenceIsAnError) {
  const auto some_leave = [](int*) {
    if (Thread() > 0) __syncthreads();
  };
  const auto lanes_part = [](int*) {
    Lane() == 0 ? __syncwarp() : (void)__ballot_sync(kAllLanes, true);
  };
  EXPECT_THAT([&] { OutcomesOf(some_leave); }, FailsWith<Error>("CUDA failed"));
  EXPECT_THAT([&] { OutcomesOf(lanes_part); }, FailsWith<Error>("CUDA failed"));
}

TEST(Emulator, SizesThatAGpuWouldRefuseAreRefused) {
  Stream stream;
  for (const Grid& grid :
       {Grid{.y = 65536}, Grid{.threads = 1056}, Grid{.shared_bytes = kMaxSharedBytes}}) {
    EXPECT_THAT([&] { Launch(stream, PassOn<true>, grid, nullptr); }, FailsWith<Error>("launch"));
  }
}

TEST(Emulator, ConversionsAgreeWithNvidiasHeaders) {
  for (uint64_t i = 0; i < 200'000; ++i) {
    // Half of them are ties in one format or the other.
    const float value = FromBits(static_cast<uint32_t>(Mix(0, i)) & (i % 2 == 0 ? ~0U : ~0xFFFU));
    if (std::isnan(value)) continue;
    ASSERT_EQ(
        PackBf16(value, 1),
        std::bit_cast<uint32_t>(static_cast<__nv_bfloat162_raw>(__floats2bfloat162_rn(value, 1))));
    ASSERT_EQ(PackF16(value, 1),
              std::bit_cast<uint32_t>(static_cast<__half2_raw>(__floats2half2_rn(value, 1))));
  }
  for (uint32_t code = 0; code < 256; ++code) {
    const float e2m1 = __half2float(__nv_cvt_fp4_to_halfraw(code & 15, __NV_E2M1));
    EXPECT_EQ(FromE2m1(code), e2m1);
    EXPECT_EQ(SecondBf16(WidenPair<2, 1>(code << 28 | 0x0FFFFFFF)), e2m1);
    const float e4m3 = __half2float(__nv_cvt_fp8_to_halfraw(code, __NV_E4M3));
    EXPECT_THAT(FromE4m3(code), testing::NanSensitiveFloatEq(e4m3));
    if (std::isnan(e4m3)) continue;  // Readers refuse it in a weight.
    EXPECT_EQ(FirstBf16(WidenPair<4, 3>(code << 8 | 0xFFFF00FF)), e4m3);
  }
}

}  // namespace
}  // namespace ringlet::kernels::cuda
