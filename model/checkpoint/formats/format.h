#pragma once

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "model/checkpoint/formats/module_list.h"
#include "model/checkpoint/formats/part_reader.h"
#include "model/config.h"
#include "model/tensor_spec.h"

// How checkpoints store and announce each weight format. Each has a CheckpointFormat, in a file of
// its own, which format.cc lists.
namespace ringlet::model {

// A matrix that the description calls for, in one of its spellings.
struct Wanted {
  const std::string& name;
  const Shape& shape;  // At least two dimensions. The last is the columns.
  int64_t first_row;
  int64_t rows;
  const quant::WeightFormat& announced;

  int64_t cols() const { return shape.back(); }
  int64_t all_rows() const;
  // The name without ".weight", and with `suffix`.
  std::string Sibling(std::string_view suffix) const;
  // The shape with another number of columns.
  Shape WithCols(int64_t count) const;
};

// A matrix whose tensors have been found, and checked against their headers.
class StoredMatrix {
 public:
  virtual ~StoredMatrix() = default;

  // `region` is cut at the format's units. Throws InputError if what it reads is damaged.
  virtual quant::PackedMatrix Read(const Region& region, PartReader& reader) const = 0;

  // Cuts a region into pieces that take about kPieceBytes of buffers to read.
  virtual std::vector<Region> PiecesOf(const Region& region) const = 0;

  quant::WeightFormat format;
  std::vector<Part> parts;  // All that it reads, with the codes first.

 protected:
  // Bands of whole panels and blocks, for codes that are stored with `pitch` bytes to a row.
  static std::vector<Region> BandsOf(const Region& region, int64_t pitch);
};

inline constexpr int64_t kPieceBytes = 2 << 20;

// Null if the catalogue has no such matrix. Throws InputError if it has one that cannot be read.
std::unique_ptr<StoredMatrix> FindMatrix(Catalogue& catalogue, const Wanted& wanted);

// The same for a matrix that is stored as its transpose, which `wanted` describes.
std::unique_ptr<StoredMatrix> FindTransposed(Catalogue& catalogue, const Wanted& wanted);

// Of a plane whose elements have `element` bytes. `reader` keeps the result.
quant::Plane TransposePlane(const quant::Plane& plane, int64_t element, PartReader& reader);

// As FindMatrix, for flat tensors. A vector begins at element `first`. Indices must be below
// `limit`. Constants are I64, and only their part may be used.
std::unique_ptr<StoredMatrix> FindVector(Catalogue& catalogue, const std::string& name,
                                         const Shape& shape, int64_t first);
std::unique_ptr<StoredMatrix> FindConstants(Catalogue& catalogue, const std::string& name,
                                            const Shape& shape);
std::unique_ptr<StoredMatrix> FindIndices(Catalogue& catalogue, const std::string& name,
                                          const Shape& shape, int64_t limit);

// A tensor of a synthetic checkpoint.
struct RandomPart {
  std::string name;
  std::string dtype;
  Shape shape;
  int64_t bytes = 0;
  // Writes the bytes from `offset` on, which is a multiple of 8.
  std::function<void(int64_t offset, std::span<std::byte> into)> fill;
};

// What a synthetic matrix should be like. The same `stream` gives MXFP4 the same values, whatever
// its layout.
struct RandomMatrix {
  Wanted wanted;
  uint64_t stream = 0;
  float centre = 0;         // Of plain values; the others have none.
  float spread = 1;         // The standard deviation.
  std::string_view method;  // The config's `quant_method`, whose names it has.
};

// In the format wanted.announced.
std::vector<RandomPart> RandomParts(const RandomMatrix& matrix);

// What a config says of each kind of matrix.
struct Announcement {
  quant::WeightFormat plain;
  quant::WeightFormat linear = plain;
  quant::WeightFormat experts = plain;
  quant::WeightFormat head = plain;
  ModuleList also;    // Modules that are stored as `linear`, though they seldom are.
  ModuleList except;  // Modules that stay plain.
  // Modules that have a format of their own. The first list that holds one counts.
  std::vector<std::pair<ModuleList, quant::WeightFormat>> modules;
  bool experts_win = false;  // Over `modules`, which then describe the source of the pack.
  // Where `experts` is only the wider of two widths that give an average.
  quant::WeightFormat narrow_experts = plain;
  double narrow_share = 0;  // Of the layers.
  std::optional<quant::WeightFormat> drafter_experts;
};

// Of a JSON object, in pieces of which the later win.
using Members = std::array<std::string_view, 4>;

// A value of `ringlet synth --format`, and its `quantization_config`.
struct SynthFormat {
  std::string_view name;
  Members members;
};

struct CheckpointFormat {
  quant::Encoding encoding;
  // Null unless the matrix is in this format.
  std::unique_ptr<StoredMatrix> (*find)(Catalogue& catalogue, const Wanted& wanted);
  // False, with `said` as it was, unless `quantization` announces this format. It is the
  // `quantization_config` of `config`. Null if no config does.
  bool (*announce)(const Config& config, const Config& quantization, Announcement& said);
  std::vector<RandomPart> (*random_parts)(const RandomMatrix& matrix);
  std::span<const SynthFormat> synth;
  bool needs_own_tensor = false;  // A matrix is never stored as some rows of a larger one.
};

// In the order in which they are tried.
std::span<const CheckpointFormat* const> CheckpointFormats();
const CheckpointFormat& CheckpointFormatOf(quant::Encoding encoding);

}  // namespace ringlet::model
