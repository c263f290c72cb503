#include "model/shard_cache/skeleton.h"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "core/error.h"
#include "core/json_file.h"
#include "model/checkpoint/layout.h"
#include "model/shard_cache/cache_file.h"
#include "text/model_folder.h"

namespace ringlet::model {
namespace {

constexpr const char* kTableFolder = "tables";
constexpr const char* kSkeletonFile = "skeleton.json";

std::vector<std::string> ConfigNames() {
  std::vector<std::string> names(kQuantizationFiles.begin(), kQuantizationFiles.end());
  names.emplace_back("config.json");
  return names;
}

}  // namespace

Skeleton Skeleton::Of(const Checkpoint& checkpoint) {
  Skeleton skeleton{.own_files = checkpoint.own_files()};
  for (const std::string& name : ConfigNames()) {
    if (const auto path = text::MetadataFile(checkpoint.folder(), name); Present(path))
      skeleton.configs[name] = ReadFile(path, kMaxHeaderBytes);
  }
  const std::vector<const WeightFile*> checked = checkpoint.files();
  for (const WeightFile& file : checkpoint.opened_files()) {
    const InputFile& input = file.input();
    std::string start(std::min(kHeaderProbeBytes, input.size()), '\0');
    input.ReadAt(0, std::as_writable_bytes(std::span(start)));
    skeleton.files.push_back(
        {input.size(), SafetensorsHeaderEnd(start, input.size(), input.path())});
    if (const auto place = std::ranges::find(checked, &file); place != checked.end())
      skeleton.files.back().checked_as = place - checked.begin();
  }
  return skeleton;
}

std::string Skeleton::ToJson() const {
  nlohmann::json json = {{"configs", configs}, {"own_files", own_files}};
  for (const File& file : files)
    json["files"].push_back({file.size, file.header_end, file.checked_as});
  return json.dump();
}

Skeleton Skeleton::Parse(std::string_view json) try {
  const nlohmann::json parsed = WithIntegers(nlohmann::json::parse(json));
  Skeleton skeleton{.own_files = parsed.at("own_files")};
  for (const std::string& name : ConfigNames()) {
    if (parsed.at("configs").contains(name)) skeleton.configs[name] = parsed.at("configs").at(name);
  }
  for (const nlohmann::json& each : parsed.at("files")) {
    const File& file = skeleton.files.emplace_back(File{each.at(0), each.at(1), each.at(2)});
    if (file.header_end <= 0 || file.header_end > std::min(file.size, kMaxHeaderBytes + 8))
      throw Error("a header does not fit its file");
  }
  if (std::ssize(skeleton.files) > kMostFiles || skeleton.own_files > skeleton.files.size())
    throw Error("it has too many files");
  return skeleton;
} catch (const std::exception& error) {
  throw Error(
      "The list of the checkpoint's files is malformed ({:.200}). Run one version of Ringlet "
      "everywhere.",
      error.what());
}

std::filesystem::path Skeleton::PathOf(const std::filesystem::path& folder, size_t file) const {
  return (file < own_files ? folder : folder / kTableFolder) /
         fmt::format("{:05}.safetensors", file);
}

void Skeleton::WriteTo(const std::filesystem::path& folder) const {
  std::error_code shows_later;
  create_directories(files.size() > own_files ? folder / kTableFolder : folder, shows_later);
  std::map<std::string, std::string> texts = configs;
  nlohmann::json index;
  for (size_t file = 0; file < own_files; ++file)
    index["weight_map"][std::to_string(file)] = PathOf(folder, file).filename();
  texts[kWeightIndexFile] = index.dump();
  texts[kSkeletonFile] = ToJson();
  for (const auto& [name, text] : texts) {
    CacheFile file(folder / name);
    file.Resize(0);
    file.Write(0, std::as_bytes(std::span(text)));
    file.Sync();
  }
}

bool Skeleton::WasWrittenTo(const std::filesystem::path& folder) const try {
  return ReadFile(folder / kSkeletonFile, kMaxHeaderBytes) == ToJson();
} catch (const InputError&) {
  return false;
}

std::vector<std::string> Skeleton::TablePathsIn(const std::filesystem::path& folder) {
  if (!Present(folder / kTableFolder)) return {};
  return {folder / kTableFolder};
}

std::vector<Slice> TableRangesOf(const Checkpoint& checkpoint, const Shard& shard) {
  std::vector<Slice> ranges;
  const std::optional<Engram>& engram = checkpoint.model().engram;
  const std::deque<WeightFile>& files = checkpoint.opened_files();
  for (size_t table = 0; engram && table < engram->tables.size(); ++table) {
    const auto rows = engram->RowsOf(table, shard.engram);
    for (const RowPlane& plane : checkpoint.PlanesOf(table)) {
      const int64_t first = std::max<int64_t>(rows.begin - plane.first_row, 0);
      const int64_t end = std::min(rows.end - plane.first_row, plane.rows);
      if (plane.constant || first >= end) continue;
      const auto file = std::ranges::find(files, plane.file,
                                          [](const WeightFile& each) { return &each.input(); });
      ranges.push_back(Slice::Range(file - files.begin(), plane.offset + first * plane.row_bytes,
                                    (end - first) * plane.row_bytes));
    }
  }
  return ranges;
}

int64_t StoredBytesOf(const ModelDescription& model, const Shard& shard) {
  double bytes = 0;
  for (const TensorSpec& tensor : model.tensors) {
    if (tensor.holding == Holding::kOnDisk) continue;
    const Region region = RegionOf(tensor, shard);
    bytes += static_cast<double>(tensor.stored_bytes()) *
             static_cast<double>(region.rows * region.cols) /
             static_cast<double>(tensor.rows * tensor.cols);
  }
  return static_cast<int64_t>(bytes);
}

}  // namespace ringlet::model
