#pragma once

#include "model/checkpoint/formats/format.h"

// What the readers and writers of FP8 share: E4M3 codes, times a scale for each block of a grid
// that starts at (0, 0). A side of a block may be quant::kWholeAxis.
namespace ringlet::model {

bool HasFp8Codes(const Catalogue& catalogue, const Wanted& wanted);

// Null unless the matrix has FP8 codes and a tensor of scales.
const Shape* Fp8ScaleShape(const Catalogue& catalogue, const Wanted& wanted);

// Of a matrix that HasFp8Codes. Throws InputError unless its scales have the shape `scales`, which
// holds a grid of `format`'s blocks for each stacked matrix, or one scale for all.
std::unique_ptr<StoredMatrix> TakeFp8(Catalogue& catalogue, const Wanted& wanted,
                                      const quant::WeightFormat& format, const Shape& scales);

// The `strategy` of a compressed-tensors config whose weights are FP8, and otherwise empty.
std::string CompressedFp8Strategy(const Config& quantization);

// The scales are E8M0 if the format says so, and otherwise F32.
std::vector<RandomPart> RandomFp8(const RandomMatrix& matrix, const std::string& scale_name,
                                  const Shape& scales);

}  // namespace ringlet::model
