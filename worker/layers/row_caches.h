#pragma once

#include "worker/layers/sublayer.h"

// Allocates the caches of packed rows, in the sizes that CacheBytesOf counts.
namespace ringlet::worker {

inline kernels::CompressedKv AllocateEntries(const SublayerParts& parts,
                                             const quant::RowFormat& format, int64_t ratio) {
  return {format, ratio,
          parts.backend.AllocateBytes(parts.engine.cache_pages * CompressedRowsPerPage(ratio) *
                                      format.bytes())};
}

// With no place for the fresh rows yet.
inline kernels::SlidingWindow AllocateRings(const SublayerParts& parts,
                                            const quant::RowFormat& format, int64_t needed) {
  return {format, WindowRows(needed),
          parts.backend.AllocateBytes(parts.engine.slots_and_snapshots() * WindowRows(needed) *
                                      format.bytes())};
}

inline void CopyRing(kernels::Backend& backend, const kernels::SlidingWindow& recent, int64_t from,
                     int64_t to) {
  const int64_t bytes = recent.kept * recent.format.bytes();
  backend.CopyBytes(recent.windows + to * bytes, recent.windows + from * bytes, bytes);
}

inline kernels::SlidingWindow WithFresh(kernels::SlidingWindow recent, Matrix<float> storage) {
  recent.fresh = reinterpret_cast<std::byte*>(storage.data);
  return recent;
}

}  // namespace ringlet::worker
