// What only large operands would make the CUDA back end do: several passes over its scratch memory,
// slabs, and long downloads.
#include "kernels/check/kernel_checks.h"
#include "kernels/check/kernel_timings.h"
#include "kernels/check/random_matrix.h"
#include "kernels/check/rig.h"
#include "tests/kernels/cuda/backends.h"
#include "tests/support/errors.h"

namespace ringlet::kernels {
namespace {

TEST_F(GpuTest, WithLittleScratchMemoryOperationsTakeSeveralPasses) {
  // The least in which one line of the deepest check has room.
  for (const auto& [activations, bytes] :
       {std::pair(Activations::kF32, 4864), std::pair(Activations::kMayRound, 2304)}) {
    const std::unique_ptr<Backend> backend = MakeCudaBackend(FindGpu(0), activations, {bytes, 0});
    for (const KernelCheck& check : CheckKernels(*backend, activations))
      EXPECT_TRUE(check.passed()) << check.name;
  }
}

// There is no room to stage even one row.
TEST_F(GpuTest, TypedInputsAreReadInPlaceWithTheBitsOfStagedOnes) {
  const auto times = [](const NamedFormat& named, DType dtype, int64_t scratch_bytes) {
    const std::unique_ptr<Backend> backend =
        MakeCudaBackend(FindGpu(0), Activations::kMayRound, {scratch_bytes, 0});
    Rig rig{.backend = *backend, .activation_dtype = dtype};
    const RandomMatrix matrix(named.format, 48, 160, 1);
    const Matrix<float> y = rig.Output(11, matrix.rows());
    backend->Linear(rig.Typed(rig.Input(y.rows, matrix.cols())), matrix.On(*backend), {}, 1, y);
    return rig.Fetch(y.Flat());
  };
  for (const NamedFormat& named : std::span(kTypicalFormats).first(4))
    EXPECT_EQ(times(named, DType::kBf16, 64), times(named, DType::kF32, kMiB)) << named.name;
}

TEST_F(GpuTest, TheIndexerTakesItsRowsInPasses) {
  const auto select = [](int64_t scratch_bytes) {
    const std::unique_ptr<Backend> backend =
        MakeCudaBackend(FindGpu(0), Activations::kF32, {scratch_bytes, 0});
    Rig rig{*backend};
    std::vector<TokenRow> host(64);
    for (int32_t i = 0; i < 64; ++i) host[i].position = i;
    const DeviceSpan<TokenRow> rows = backend->Store<TokenRow>(host);
    const Matrix<int32_t> pages = Shaped(backend->Allocate<int32_t>(1), 1, 1);
    const CompressedKv keys{{8}, 1, backend->AllocateBytes(64 * 8 * 4)};
    backend->WriteCompressedKv(rig.Input(64, 8), rows, pages, keys);
    const Matrix<ScoredIndex> selection = Shaped(backend->Allocate<ScoredIndex>(64 * 5), 64, 5);
    backend->IndexerTopK({rig.Input(64, 16), rig.Input(64, 2), keys}, rows, pages, selection);
    std::vector<int32_t> ids;
    for (const ScoredIndex& entry : rig.Fetch(selection.Flat())) ids.push_back(entry.id);
    return ids;
  };
  EXPECT_EQ(select(800), select(kMiB));
  EXPECT_THAT([&] { select(200); }, FailsWith<Error>("max-model-len"));
}

TEST_F(GpuTest, AllocationsFromSlabsAreZeroedAndApart) {
  const std::unique_ptr<Backend> backend =
      MakeCudaBackend(FindGpu(0), Activations::kF32, {kKiB, 64 * kKiB});
  Rig rig{*backend};
  std::vector<std::pair<DeviceSpan<float>, Floats>> all;
  for (const int64_t count : {1, 0, 5000, 63, 5000, 5000, 5000, 700'001, 64, 9000}) {
    const DeviceSpan<float> values = backend->Allocate<float>(count);
    ASSERT_EQ(rig.Fetch(values), Floats(count));
    all.emplace_back(values, rig.Next(count));
    backend->Upload(values, all.back().second);
  }
  for (const auto& [values, expected] : all) EXPECT_EQ(rig.Fetch(values), expected);
  EXPECT_THAT([&] { backend->AllocateBytes(int64_t{1} << 42); }, FailsWith<Error>("max-model-len"));
}

TEST_F(GpuTest, TheBenchmarksRun) {
  const std::vector<KernelTiming> timings =
      TimeKernels([] { return MakeGpuBackend(Activations::kMayRound); }, 40);
  EXPECT_EQ(timings.size(), 17);
  for (const KernelTiming& timing : timings) EXPECT_GT(timing.seconds, 0) << timing.name;
}

}  // namespace
}  // namespace ringlet::kernels
