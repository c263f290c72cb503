// The input is a whole file or, if it begins with a brace, the JSON of a header whose file has the
// size that it asks for.
#include "model/checkpoint/safetensors.h"

#include "core/error.h"
#include "model/checkpoint/formats/format.h"
#include "model/checkpoint/safetensors_entries.h"
#include "tests/fuzz/target.h"

namespace ringlet::fuzz {
namespace {

constexpr int64_t kSide = 128;
constexpr const char* kMatrix = "w.weight";

void CheckHeader(const model::FileHeader& header, int64_t file_size) {
  int64_t data_bytes = 0;
  for (const auto& [name, tensor] : header.tensors) {
    RINGLET_CHECK(tensor.offset > 8 && tensor.bytes >= 0);
    RINGLET_CHECK(tensor.offset + tensor.bytes <= file_size);
    data_bytes += tensor.bytes;
  }
  const std::string written = model::FormatSafetensorsHeader(header.tensors);
  const model::FileHeader again =
      model::ParseSafetensorsHeader(written, std::ssize(written) + data_bytes, "again");
  RINGLET_CHECK(std::ranges::equal(header.tensors, again.tensors, [](auto& a, auto& b) {
    return a.first == b.first && a.second.dtype == b.second.dtype &&
           a.second.shape == b.second.shape;
  }));

  model::Catalogue catalogue({&header, 1});
  const auto matrix = model::FindMatrix(catalogue, {kMatrix, {kSide, kSide}, 0, kSide, {}});
  if (!matrix) return;
  int64_t values = 0;
  for (const Region& piece : matrix->PiecesOf({0, kSide, 0, kSide})) {
    values += piece.rows * piece.cols;
  }
  RINGLET_CHECK(values == kSide * kSide);
}

void Run(std::string_view input) {
  if (!input.starts_with('{')) {
    const InputFile file(PutInScratch("model.safetensors", input));
    return CheckHeader({"file", model::ReadSafetensorsHeader(file)}, file.size());
  }
  const std::string start = BytesOfValue<uint64_t>(input.size()).append(input);
  int64_t size = std::ssize(start);
  for (const auto& [name, tensor] : model::ParseEntries(input, "file")) {
    size = std::max(size, std::ssize(start) + tensor.offset + tensor.bytes);
  }
  CheckHeader(model::ParseSafetensorsHeader(start, size, "file"), size);
}

std::vector<std::string> Seeds() {
  const std::string real = ReadTestData("models/qwen3/model-00004-of-00004.safetensors");
  std::vector<std::string> seeds = {
      real.substr(8, model::SafetensorsHeaderEnd(real, std::ssize(real), "seed") - 8),
      model::FormatSafetensorsHeader({{"a", {"F32", {1, 2}, 0, 8}}, {"b", {"U8", {0}}}}) +
          "12345678"};
  for (const quant::WeightFormat& format : quant::Examples()) {
    std::map<std::string, model::StoredTensor> tensors;
    for (const model::RandomPart& part :
         model::RandomParts({{kMatrix, {kSide, kSide}, 0, kSide, format}})) {
      tensors[part.name] = {part.dtype, part.shape, 0, part.bytes};
    }
    seeds.push_back(model::FormatSafetensorsHeader(tensors).substr(8));
  }
  return seeds;
}

}  // namespace

const Target kSafetensors = {"safetensors", Run, Seeds};

}  // namespace ringlet::fuzz
