#include "model/families/decoder.h"
#include "model/families/families.h"
#include "model/families/tensor_table.h"

namespace ringlet::model {

ModelDescription DescribeLlama(const Config& config) {
  return WithTensors(ReadDecoder(config, {ReadAttention(config), ReadDenseMlp(config)}));
}

}  // namespace ringlet::model
