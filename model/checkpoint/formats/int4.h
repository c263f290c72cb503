#pragma once

#include "model/checkpoint/formats/format.h"

// What the writers of group-wise int4 share. All pack eight codes into an I32.
namespace ringlet::model {

// Of a matrix whose tensor `scales` has `groups` for each output. Throws InputError.
quant::WeightFormat Int4FormatFor(const Catalogue& catalogue, const Wanted& wanted,
                                  const std::string& scales, int64_t groups, bool zero_points);

// Throws InputError.
void RequireFourBits(const Config& section, std::string_view key);

// From the keys of `section` that give the bits and the group's size. Throws InputError.
quant::WeightFormat AnnouncedInt4(const Config& section, std::string_view bits,
                                  std::string_view group, const Announcement& said);

RandomPart RandomInt4Scales(const RandomMatrix& matrix, const std::string& name,
                            const Shape& shape);
// Near the middle, as in trained weights.
RandomPart RandomZeroPoints(const RandomMatrix& matrix, std::string name, Shape shape);

// GPTQ and AWQ, for kInt4Format.
std::unique_ptr<StoredMatrix> FindQweight(Catalogue& catalogue, const Wanted& wanted);
bool AnnounceQweight(const Config& quantization, Announcement& said);
std::vector<RandomPart> RandomQweight(const RandomMatrix& matrix);

}  // namespace ringlet::model
