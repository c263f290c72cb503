#include "worker/engine/handover.h"

#include <algorithm>

#include "core/error.h"
#include "core/log.h"
#include "core/units.h"

namespace ringlet::worker {

// The others add zeros to the giver's bits, which is a broadcast over any links and on any device.
void HandOverPages(const Step::Handover& handover, kernels::Device& device, Collective& collective,
                   const EngineMemory& memory) {
  const TimePoint start = Clock::now();
  const bool gives = collective.rank() == handover.giver;
  const bool takes = std::ranges::count(handover.takers, collective.rank()) > 0;
  const auto scratch = memory.Of(model::PartKind::kStack).Span<int64_t>("update");
  const int64_t most = scratch.size * int64_t{sizeof(int64_t)};
  int64_t total = 0;
  for (const Matrix<std::byte>& pages : memory.All(model::Buffer::Scope::kPage)) {
    if (handover.pages < 0 || handover.pages > pages.rows)
      throw Error("A handover exceeds this worker's KV cache. Please report this.");
    const int64_t size = handover.pages * pages.cols;
    for (int64_t done = 0; done < size; done += most) {
      const int64_t bytes = std::min(most, size - done);
      const DeviceSpan<int64_t> words = scratch.First(DivideUp(bytes, sizeof(int64_t)));
      gives ? device.CopyBytes(words.data, pages.data + done, bytes) : device.Zero(words);
      collective.AllReduce(words);
      if (takes) device.CopyBytes(pages.data + done, words.data, bytes);
      device.Synchronize();
    }
    total += size;
  }
  device.Zero(scratch);  // As floats, those bits may be NaN.
  device.Synchronize();
  if (!takes) return;
  LogInfo("Rank {} took {} of KV cache from rank {} in {:.1f} s.", Index(collective.rank()),
          FormatBytes(total), Index(handover.giver), SecondsSince(start));
}

}  // namespace ringlet::worker
