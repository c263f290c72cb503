#pragma once

#include "model/families/table_writer.h"

namespace ringlet::model {

// Adds the tensors of a layer's attention, but for its input norm.
using AddAttention = void (*)(TableWriter& layer);
void AddGroupedQueryAttention(TableWriter& layer);

// Fills model.tensors from the layers, under the names that transformers gives a Llama.
ModelDescription WithTensors(ModelDescription model, const ExpertNames& names = {},
                             AddAttention add_attention = AddGroupedQueryAttention);

}  // namespace ringlet::model
