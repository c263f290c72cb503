#include "kernels/cpu/machine_limits.h"

#include <algorithm>

#include "core/clock.h"
#include "core/units.h"

namespace ringlet::kernels {
namespace {

constexpr int64_t kReadBytes = kGiB;
constexpr int64_t kPieceBytes = 4 * kMiB;

}  // namespace

MachineLimits::MachineLimits(int threads)
    : simd_(ChosenSimd()), pool_(threads), memory_(Mapping::Private(kReadBytes)) {
  // Untouched memory would all read from one shared page of zeros.
  std::fill_n(reinterpret_cast<float*>(memory_.data()), kReadBytes / 4, 1.0F);
}

double MachineLimits::ReadBytesPerSecond() {
  constexpr int64_t kPasses = 8;
  constexpr int64_t kPieces = kReadBytes / kPieceBytes;
  const TimePoint start = Clock::now();
  pool_.For(kPasses * kPieces, [&](int64_t piece) {
    const std::byte* first = memory_.data() + piece % kPieces * kPieceBytes;
    simd_.read(reinterpret_cast<const float*>(first), kPieceBytes / 4);
  });
  return kPasses * kReadBytes / SecondsSince(start);
}

double MachineLimits::FlopsPerSecond() {
  constexpr int64_t kOperations = 192 * kMiB;
  const int64_t pieces = int64_t{128} * pool_.threads();
  const TimePoint start = Clock::now();
  pool_.For(pieces, [&](int64_t) { simd_.fma(kOperations); });
  return static_cast<double>(pieces * kOperations) / SecondsSince(start);
}

}  // namespace ringlet::kernels
