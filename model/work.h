#pragma once

#include <cstdint>

#include "model/description.h"
#include "model/shard.h"

namespace ringlet::model {

// The least work that a model asks for, however it is split. A drafter's is left out.
struct Work {
  int64_t decode_bytes_per_token = 0;   // Weights read, each once.
  int64_t prefill_flops_per_token = 0;  // In the layers' GEMMs; attention is left out.
  int64_t all_reduces_per_token = 0;    // On more than one rank, without top-k or top-p.
};

Work WorkOf(const ModelDescription& model);

// The weights that one rank reads to decode a token, on average if routing is uniform.
int64_t DecodeBytesOf(const ModelDescription& model, const Shard& shard);

}  // namespace ringlet::model
