#include "worker/collective/collective_bench.h"

#include <algorithm>

#include "core/clock.h"
#include "core/error.h"
#include "core/hash.h"

namespace ringlet::worker {
namespace {

// Large sizes run until about this much has been reduced, but not fewer than this many times.
constexpr int64_t kBytesPerSize = 2 * kGiB;
constexpr int64_t kLeastIterations = 20;

// Small enough that a sum over any number of ranks is exact in BF16.
float Term(int rank, int64_t index) { return static_cast<float>(Mix(rank, index % 4099) % 4); }

void CheckSum(kernels::Backend& backend, Collective& collective, DeviceSpan<float> values) {
  std::vector<float> host(values.size);
  for (int64_t i = 0; i < values.size; ++i) host[i] = Term(Index(collective.rank()), i);
  backend.Upload(values, host);
  backend.Synchronize();  // The next call may throw, and free `host`.
  collective.AllReduce(values);
  backend.Download(host.data(), values);
  backend.Synchronize();
  for (int64_t i = 0; i < values.size; ++i) {
    float expected = 0;
    for (int rank = 0; rank < collective.ranks(); ++rank) expected += Term(rank, i);
    if (host[i] == expected) continue;
    throw Error(
        "An all-reduce gave {} for element {} of {}, not {}. Check the cables and the memory.",
        host[i], i, values.size, expected);
  }
}

}  // namespace

void CheckSum(kernels::Backend& backend, Collective& collective) {
  CheckSum(backend, collective, backend.Allocate<float>(4099));
}

std::vector<proto::CollectiveTiming> RunCollectiveBench(const proto::CollectiveBench& bench,
                                                        kernels::Backend& backend,
                                                        Collective& collective) {
  int64_t largest = 0;
  for (const int64_t bytes : bench.sizes) largest = std::max(largest, bytes);
  const DeviceSpan<float> storage = backend.Allocate<float>(DivideUp(largest, BytesOf(bench.wire)));

  std::vector<proto::CollectiveTiming> timings;
  for (const int64_t bytes : bench.sizes) {
    const DeviceSpan<float> values = storage.First(DivideUp(bytes, BytesOf(bench.wire)));
    CheckSum(backend, collective, values);
    backend.Zero(values);
    const int64_t count =
        std::min<int64_t>(bench.iterations, std::max(kLeastIterations, kBytesPerSize / bytes));
    std::vector<double> seconds(count);
    for (int64_t i = -DivideUp(count, 10); i < count; ++i) {  // The negative ones warm up.
      const TimePoint start = Clock::now();
      collective.AllReduce(values);
      backend.Synchronize();
      if (i >= 0) seconds[i] = SecondsSince(start);
    }
    std::sort(seconds.begin(), seconds.end());
    timings.push_back({bytes, seconds[count / 2], seconds[count * 99 / 100]});
  }
  return timings;
}

}  // namespace ringlet::worker
