#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "quant/weight_format.h"

namespace ringlet::model {

// What a tensor does in the forward pass.
enum class Role {
  kEmbedding,
  kFinalNorm,
  kHead,

  kAttentionNorm,
  kQuery,
  kKey,
  kValue,
  kOutput,
  kQueryBias,
  kKeyBias,
  kValueBias,
  kOutputBias,
  kQueryNorm,
  kKeyNorm,
  kQueryDown,    // To the queries' low rank.
  kKeyUp,        // Of one head, transposed: from its query to the latent.
  kValueUp,      // Of one head: from the latent to its value.
  kGroupOutput,  // Of one group of heads.
  kSinks,
  kOutputGateDown,
  kOutputGate,
  kOutputNorm,
  // The delta rule.
  kQueryFilter,
  kKeyFilter,
  kValueFilter,
  kForgetDown,
  kForget,
  kForgetBias,
  kLogRates,
  kBeta,

  kCompressorValue,
  kCompressorGate,
  kCompressorBias,
  kCompressorNorm,
  kIndexValue,
  kIndexGate,
  kIndexBias,
  kIndexNorm,
  kIndexNormBias,
  kIndexQuery,
  kIndexQueryNorm,
  kIndexWeights,

  kExpertsNorm,
  kRouter,
  kRouterBias,
  kRouterTable,
  kSharedGate,
  kLatentDown,
  kLatentNorm,
  kLatentUp,
  kGate,
  kUp,
  kDown,

  // Residuals. A tensor's index is its HcUse.
  kHcFunction,
  kHcBase,
  kHcScale,
  kStreamsDown,
  kStreamsUp,
  kStreamsInject,
  kDepthNorm,
  kDepthProjection,

  kEngramTable,  // Its index is that of the shard.
  kEngramMultipliers,
  kEngramPrimes,
  kEngramOffsets,
  kEngramProjection,  // To the keys and, without the next, the value.
  kEngramValue,
  kEngramFilterNorm,
  kEngramFilter,
  kEngramQueryWeight,
  kEngramKeyWeight,

  kDraftEmbedding,
  kDraftEmbeddingNorm,
  kDraftContext,  // From the model's hidden states to what the drafter's layers are given.
  kDraftContextNorm,
  kMarkovEmbedding,
  kMarkovHead,
  kDraftConfidence,
};

// Who reads the residual.
enum HcUse : int64_t { kForAttention, kForExperts, kForHead };

// How a worker holds a tensor.
enum class Holding {
  kMatrix,     // In its stored format.
  kVector,     // Flat, in F32: norms, biases and the like.
  kIndices,    // Flat, as int32.
  kOnDisk,     // Not at all: rows are read as they are needed.
  kConstants,  // Not at all: opening the checkpoint puts these integers in its description.
};

// What a config's announcement of quantization means for a tensor.
enum class Precision {
  kPlain,  // The model's dtype.
  kF32,
  kLinear,
  kRoutedExpert,
  kSharedRows,  // A linear layer that is read in parts, some of them transposed.
};

struct Split {
  enum class Axis { kNone, kQueryHeads, kKvHeads, kChannels, kVocabulary };

  Axis axis = Axis::kNone;  // kNone: every rank holds it all.
  bool columns = false;     // Whether the axis runs along the columns or the rows.
  int64_t stride = 1;       // Rows or columns to one index of the axis, such as a head's width.
  int64_t first = 0;        // The index at which the tensor starts, if it has only some.
};

// One way in which checkpoints store a tensor: as some rows of a possibly larger one. Name and
// shape are those of plain values; each format derives its own from them.
struct Spelling {
  std::string name;
  std::vector<int64_t> shape;
  int64_t first_row = 0;  // Counted through all but the last dimension.
};

// A row of the table that the planner, the loader, the memory estimate and `synth` all read.
struct TensorSpec {
  Role role = Role::kEmbedding;
  int64_t layer = 0;
  int64_t index = 0;  // Of the expert, head or group, where a layer has one such tensor for each.
  int64_t rows = 0;
  int64_t cols = 1;  // 1 for a flat tensor.
  Holding holding = Holding::kMatrix;
  Precision precision = Precision::kPlain;
  bool transposed = false;  // It is stored as [cols, rows].
  bool less_one = false;    // Of a vector: 1 is added to what is stored.
  Split split;
  quant::WeightFormat format;
  std::vector<Spelling> spellings;  // The published one first.

  bool is_embedding() const { return role == Role::kEmbedding || role == Role::kMarkovEmbedding; }
  bool flat() const { return holding == Holding::kVector || holding == Holding::kIndices; }
  bool resident() const { return flat() || holding == Holding::kMatrix; }
  int64_t stored_bytes() const {
    return holding == Holding::kIndices || holding == Holding::kConstants
               ? 8 * rows
               : quant::StoredBytes(format, rows, cols);
  }
};

}  // namespace ringlet::model
