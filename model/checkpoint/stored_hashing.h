#pragma once

#include "model/checkpoint/checkpoint.h"

namespace ringlet::model {

// An Engram table's hashing, with the multipliers and the scale that the checkpoint stores, if it
// does. Throws InputError if what it stores contradicts the config.
EngramHashing StoredHashing(const Checkpoint& checkpoint, size_t table);

}  // namespace ringlet::model
