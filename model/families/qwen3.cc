#include "model/families/decoder.h"
#include "model/families/families.h"
#include "model/families/tensor_table.h"

namespace ringlet::model {

ModelDescription DescribeQwen3(const Config& config) {
  config.Size({"head_dim"}, kMaxHeadDim);  // Required here: it is not hidden_size / heads.
  const AttentionBlock attention = ReadAttention(config, GroupedQueryAttention::Norm::kEachHead);
  return WithTensors(ReadDecoder(config, {attention, ReadDenseMlp(config)}));
}

}  // namespace ringlet::model
