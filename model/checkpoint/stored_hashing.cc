#include "model/checkpoint/stored_hashing.h"

#include <algorithm>

namespace ringlet::model {
namespace {

// The shards must agree on it, and on their format.
float StoredTableScale(const Checkpoint& checkpoint, size_t table, PartReader& reader) {
  const std::span shards = ShardsOf(checkpoint.model(), table);
  std::optional<float> common;
  for (size_t index = checkpoint.model().engram->tables[table]; const TensorSpec& shard : shards) {
    const StoredMatrix& stored = checkpoint.stored(index++);
    const float scale = shard.format.encoding == quant::Encoding::kTensorFp8
                            ? stored.Read({0, 1, 0, shard.cols}, reader).scales.At<float>(0, 0)
                            : 1;
    if (shard.format != shards.front().format || scale != common.value_or(scale))
      reader.Refuse(stored.parts[0], "differs in format or scale from the table's first shard");
    common = scale;
  }
  return common.value_or(1);
}

}  // namespace

EngramHashing StoredHashing(const Checkpoint& checkpoint, size_t table) {
  const ModelDescription& model = checkpoint.model();
  EngramHashing hashing = model.engram->hashing[table];
  PartReader reader = checkpoint.NewReader();
  hashing.scale = StoredTableScale(checkpoint, table, reader);
  for (size_t index = 0; index < model.tensors.size(); ++index) {
    const TensorSpec& spec = model.tensors[index];
    if (spec.holding != Holding::kConstants || spec.layer != model.engram->layers[table]) continue;
    const Part& part = checkpoint.stored(index).parts[0];
    const std::vector values = reader.ReadAll<int64_t>(part);
    if (spec.role == Role::kEngramMultipliers) {
      const auto [least, most] = std::ranges::minmax(values);
      if (least < 0 || most > INT64_MAX / model.vocabulary)
        reader.Refuse(part, "has a multiplier that is negative, or overflows with a token");
      hashing.multipliers = values;
    } else if (values != ConstantsOf(hashing, spec.role)) {
      reader.Refuse(part, "is not what ngram_vocab_size_base in config.json gives");
    }
  }
  return hashing;
}

}  // namespace ringlet::model
