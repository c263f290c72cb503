#include "model/families/decoder.h"
#include "model/families/families.h"
#include "model/families/tensor_table.h"

namespace ringlet::model {

ModelDescription DescribeQwen2(const Config& config) {
  AttentionBlock attention = ReadAttention(config);
  attention.kind = GroupedQueryAttention{.qkv_bias = true};
  return WithTensors(ReadDecoder(config, {attention, ReadDenseMlp(config)}));
}

}  // namespace ringlet::model
