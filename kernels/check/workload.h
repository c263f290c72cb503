#pragma once

#include <map>
#include <vector>

#include "kernels/ops/backend.h"

namespace ringlet::kernels {

// The operations of one rank's step that have candidates, by shape. Weights are the real ones, on
// the device. No other pointer in it may be followed.
struct Workload {
  // Each kind has a copy for each time that a step runs it. Going through them keeps L2 cold.
  struct Dense {
    std::vector<std::vector<LinearJob>> copies;
    int64_t most_rows = 0;
    std::optional<Router> router;  // Then it is a LinearAndRoute.
  };
  struct Grouped {
    std::vector<std::vector<LinearGroup>> copies;
    int64_t inputs = 0;
    TypedOutput y;
  };
  struct Experts {
    std::vector<std::vector<Expert>> copies;
    Router router;
    TypedInput x;
    TypedOutput hidden;
    Glu glu;
  };
  struct Mla {
    MlaKv kv;
    int64_t heads = 0;
    int64_t calls = 0;
  };
  struct Paged {
    HeadLayout heads;
    KvCache cache;
    int64_t calls = 0;
  };
  struct Index {
    Indexer indexer;
    int64_t top_k = 0;
    int64_t calls = 0;
  };

  // By a hash of the shapes and formats.
  std::map<uint64_t, Dense> dense;
  std::map<uint64_t, Grouped> grouped;
  std::map<uint64_t, Experts> experts;
  std::map<uint64_t, Mla> mla;
  std::map<uint64_t, Paged> paged;
  std::map<uint64_t, Index> index;

  int64_t most_rows = 0;     // In a step.
  int64_t most_tokens = 0;   // In a sequence.
  bool fp8_inputs = false;   // Whether a prompt's GEMMs may round their inputs to FP8.
  uint64_t fingerprint = 0;  // Of all the above but the pointers.
};

}  // namespace ringlet::kernels
