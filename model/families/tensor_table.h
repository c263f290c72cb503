#pragma once

#include "model/families/table_writer.h"

namespace ringlet::model {

// Adds the tensors of a layer's attention, but for its input norm.
using AddAttention = void (*)(TableWriter& layer);
void AddGroupedQueryAttention(TableWriter& layer);

// `function` is the precision of the projection.
void AddHcWeights(TableWriter& writer, HcUse use, Precision function);

// A layer's attention and experts, and how each reads the residual.
void AddDecoderLayer(TableWriter& layer, const ExpertNames& names, AddAttention add_attention);

// How the LM head reads the residual.
void AddLastReading(TableWriter& writer);

// Fills model.tensors from the layers, under the names that transformers gives a Llama.
ModelDescription WithTensors(ModelDescription model, const ExpertNames& names = {},
                             AddAttention add_attention = AddGroupedQueryAttention);

}  // namespace ringlet::model
