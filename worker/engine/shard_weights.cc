#include "worker/engine/shard_weights.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <vector>

namespace ringlet::worker {
namespace {

// Whatever the cores: while some wait for the disk, the others rearrange what has come.
constexpr int kLoaders = 4;
// These also wait for another node, and hash what comes.
constexpr int kFetchingLoaders = 12;

struct Piece {
  const model::StoredMatrix* stored;
  Region region;  // In the whole tensor.
  const kernels::Weight* weight;
  int64_t first_row;  // In the weight.
  int64_t first_col;
};

// Returns the bytes that were read.
int64_t LoadPieces(kernels::Backend& backend, const model::Checkpoint& checkpoint,
                   std::vector<Piece> pieces, const transport::AbortSignal& abort,
                   const ShardWeights::Progress& progress) {
  // Front to back, which is what disks and network file systems are best at.
  std::ranges::stable_sort(pieces, {}, [](const Piece& piece) {
    return std::pair(piece.stored->parts[0].file, piece.stored->parts[0].offset);
  });
  std::atomic<size_t> next = 0;
  const auto load = [&] {
    model::PartReader reader = checkpoint.NewReader();
    try {
      for (size_t i = next++; i < pieces.size(); i = next++) {
        abort.Check();
        const Piece& piece = pieces[i];
        backend.WritePiece(*piece.weight, piece.first_row, piece.first_col,
                           piece.stored->Read(piece.region, reader));
        reader.Clear();
      }
    } catch (...) {
      next = pieces.size();  // The others stop too.
      throw;
    }
    return reader.bytes_read();
  };

  std::vector<std::future<int64_t>> loaders(checkpoint.has_only_headers() ? kFetchingLoaders
                                                                          : kLoaders);
  for (std::future<int64_t>& loader : loaders) loader = std::async(std::launch::async, load);
  int64_t bytes = 0;
  for (std::future<int64_t>& loader : loaders) {
    while (loader.wait_for(std::chrono::seconds(1)) != std::future_status::ready) {
      if (!progress) continue;
      progress(static_cast<double>(std::min(next.load(), pieces.size())) /
               static_cast<double>(pieces.size()));
    }
    bytes += loader.get();
  }
  return bytes;
}

template <class Map>
typename Map::mapped_type FoundOrEmpty(const Map& map, const typename Map::key_type& key) {
  const auto found = map.find(key);
  return found == map.end() ? typename Map::mapped_type{} : found->second;
}

}  // namespace

ShardWeights::ShardWeights(kernels::Backend& backend, const model::Checkpoint& checkpoint,
                           const model::Shard& shard, const transport::AbortSignal& abort,
                           const Progress& progress)
    : model_(checkpoint.model()), checkpoint_(&checkpoint) {
  KeepScales(shard, abort);
  model::PartReader reader = checkpoint.NewReader();
  std::vector<Piece> pieces;
  const std::vector<model::TensorSpec>& tensors = checkpoint.model().tensors;
  for (size_t index = 0; index < tensors.size(); ++index) {
    const model::TensorSpec& tensor = tensors[index];
    const model::StoredMatrix& stored = checkpoint.stored(index);
    const Key key{tensor.role, tensor.layer, tensor.index};
    const Region region = model::RegionOf(tensor, shard);
    if (tensor.flat()) {
      abort.Check();
      std::vector<float> values = quant::Unpack(stored.Read(region, reader));
      if (tensor.less_one) std::ranges::for_each(values, [](float& value) { ++value; });
      reader.Clear();
      if (tensor.holding == model::Holding::kVector) {
        vectors_[key] = backend.Store<float>(values);
      } else {
        indices_[key] = backend.Store<int32_t>(std::vector<int32_t>(values.begin(), values.end()));
      }
    } else if (tensor.holding == model::Holding::kMatrix) {
      const kernels::Weight& weight = matrices_[key] =
          backend.AllocateWeight(tensor.format, region.rows, region.cols);
      if (region.rows == 0 || region.cols == 0) continue;
      for (const Region& piece : stored.PiecesOf(region)) {
        pieces.push_back({&stored, piece, &weight, piece.first_row - region.first_row,
                          piece.first_col - region.first_col});
      }
    }
  }
  bytes_read_ =
      reader.bytes_read() + LoadPieces(backend, checkpoint, std::move(pieces), abort, progress);
}

ShardWeights::ShardWeights(const model::ModelDescription& model, const model::Shard& shard)
    : model_(model) {
  for (const model::TensorSpec& tensor : model.tensors) {
    const Key key{tensor.role, tensor.layer, tensor.index};
    const Region region = model::RegionOf(tensor, shard);
    if (tensor.holding == model::Holding::kVector) vectors_[key].size = region.rows;
    if (tensor.holding == model::Holding::kIndices) indices_[key].size = region.rows;
    if (tensor.holding != model::Holding::kMatrix) continue;
    matrices_[key] = {tensor.format, region.rows, region.cols, nullptr,
                      kernels::FastestKernelFor(tensor.format.encoding)};
  }
}

void ShardWeights::Place(
    const std::function<std::byte*(const model::TensorSpec&, const kernels::Weight&)>& matrix,
    const std::function<const float*(const model::TensorSpec&, int64_t)>& vector) {
  RINGLET_CHECK(checkpoint_ == nullptr && indices_.empty());
  for (const model::TensorSpec& tensor : model_.tensors) {
    const Key key{tensor.role, tensor.layer, tensor.index};
    if (tensor.holding == model::Holding::kMatrix)
      matrices_[key].data = matrix(tensor, matrices_[key]);
    if (tensor.holding == model::Holding::kVector)
      vectors_[key].data = vector(tensor, vectors_[key].size);
  }
}

ShardWeights ShardWeights::WithoutTables() const {
  ShardWeights copy = *this;
  copy.checkpoint_ = nullptr;
  return copy;
}

// A table's scales are a tensor of their own, and would otherwise cost each row a second read.
void ShardWeights::KeepScales(const model::Shard& shard, const transport::AbortSignal& abort) {
  for (size_t table = 0; model_.engram && table < model_.engram->tables.size(); ++table) {
    if (!model::KeepsScales(model_, table)) continue;
    std::vector<model::RowPlane> planes = PlanesOf(table);
    const auto rows = model_.engram->RowsOf(table, shard.engram);
    planes.back().MakeResident(rows.begin, rows.size(), [&] { abort.Check(); });
    host_bytes_ += rows.size() * planes.back().row_bytes;
    scales_[table] = planes.back();
  }
}

std::vector<model::RowPlane> ShardWeights::PlanesOf(size_t table) const {
  if (checkpoint_ == nullptr) return {};
  // Anew each time, since a file that has been checked again has another stamp.
  std::vector<model::RowPlane> planes = checkpoint_->PlanesOf(table);
  if (const auto kept = scales_.find(table); kept != scales_.end()) {
    planes.back().resident = kept->second.resident;
    planes.back().first_resident = kept->second.first_resident;
  }
  return planes;
}

kernels::Weight ShardWeights::MatrixOf(model::Role role, int64_t layer, int64_t index) const {
  return FoundOrEmpty(matrices_, {role, layer, index});
}

DeviceSpan<const float> ShardWeights::VectorOf(model::Role role, int64_t layer,
                                               int64_t index) const {
  return FoundOrEmpty(vectors_, {role, layer, index});
}

DeviceSpan<const int32_t> ShardWeights::IndicesOf(model::Role role, int64_t layer) const {
  return FoundOrEmpty(indices_, {role, layer, 0});
}

}  // namespace ringlet::worker
