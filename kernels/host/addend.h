#pragma once

namespace ringlet::kernels {

// A term of a collective's sum: values as the caller has them, or as BF16.
struct Addend {
  const void* values;
  bool bf16;
};

}  // namespace ringlet::kernels
