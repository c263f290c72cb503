#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "model/checkpoint/formats/part_reader.h"
#include "model/tensor_spec.h"

// What each weight format provides, in a file of its own. List a new one in format.cc.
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
  std::vector<Part> parts;  // The codes first.

 protected:
  // Bands of whole panels and blocks, for codes that are stored with `pitch` bytes to a row.
  static std::vector<Region> BandsOf(const Region& region, int64_t pitch);
};

inline constexpr int64_t kPieceBytes = 2 << 20;

// Null if the catalogue has no such matrix. Throws InputError if it has one that cannot be read.
std::unique_ptr<StoredMatrix> FindMatrix(Catalogue& catalogue, const Wanted& wanted);

// The same for a matrix that is stored as its transpose, which `wanted` describes.
std::unique_ptr<StoredMatrix> FindTransposed(Catalogue& catalogue, const Wanted& wanted);

// The same for flat tensors. Indices must be below `limit`.
std::unique_ptr<StoredMatrix> FindVector(Catalogue& catalogue, const std::string& name,
                                         const Shape& shape);
std::unique_ptr<StoredMatrix> FindIndices(Catalogue& catalogue, const std::string& name,
                                          const Shape& shape, int64_t limit);

// Each of these is null unless the matrix is in its format.
std::unique_ptr<StoredMatrix> FindExl3(Catalogue& catalogue, const Wanted& wanted);
std::unique_ptr<StoredMatrix> FindMxfp4(Catalogue& catalogue, const Wanted& wanted);
std::unique_ptr<StoredMatrix> FindFp8(Catalogue& catalogue, const Wanted& wanted);
std::unique_ptr<StoredMatrix> FindPlain(Catalogue& catalogue, const Wanted& wanted);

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
  float centre = 0;                 // Of plain values; the others have none.
  float spread = 1;                 // The standard deviation.
  bool compressed_tensors = false;  // Use that library's names.
};

// In the format wanted.announced.
std::vector<RandomPart> RandomParts(const RandomMatrix& matrix);

std::vector<RandomPart> RandomExl3(const RandomMatrix& matrix);
std::vector<RandomPart> RandomMxfp4(const RandomMatrix& matrix);
std::vector<RandomPart> RandomFp8(const RandomMatrix& matrix);
std::vector<RandomPart> RandomPlain(const RandomMatrix& matrix);

}  // namespace ringlet::model
