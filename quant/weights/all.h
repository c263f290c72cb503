#pragma once

#include "quant/weights/block_fp8.h"
#include "quant/weights/channel_fp8.h"
#include "quant/weights/exl3.h"
#include "quant/weights/int4.h"
#include "quant/weights/mxfp4.h"
#include "quant/weights/mxfp4_csf.h"
#include "quant/weights/nvfp4.h"
#include "quant/weights/plain.h"
#include "quant/weights/tensor_fp8.h"

namespace ringlet::quant {

// Returns use(Format<encoding>()). It does not compile while an Encoding has no file above.
template <int kFirst = 0, class Use>
RINGLET_HOST_DEVICE auto WithFormat(Encoding encoding, const Use& use) {
  constexpr auto kEncoding = static_cast<Encoding>(kFirst);
  if constexpr (kFirst + 1 < static_cast<int>(Encoding::kCount)) {
    if (encoding != kEncoding) return WithFormat<kFirst + 1>(encoding, use);
  }
  return use(Format<kEncoding>());
}

}  // namespace ringlet::quant
