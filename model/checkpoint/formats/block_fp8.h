#pragma once

#include <optional>

#include "model/checkpoint/formats/format.h"

namespace ringlet::model {

// The block FP8 format whose scales have the shape `grid`, if there is one. Other FP8 formats leave
// such a matrix to it, for its tuned kernels.
std::optional<quant::WeightFormat> BlockFp8For(const Wanted& wanted, const Shape& grid);

// For a SynthFormat.
inline constexpr std::string_view kBlockFp8Members = R"(
  "quant_method": "fp8", "activation_scheme": "dynamic", "weight_block_size": [128, 128])";
inline constexpr std::string_view kSmallBlockMembers = R"("weight_block_size": [32, 32])";

}  // namespace ringlet::model
