#pragma once

#include <cstdint>

namespace ringlet {

// How many times this thread has called operator new, which the program replaces.
int64_t AllocationsOfThisThread();

}  // namespace ringlet
