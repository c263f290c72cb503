#pragma once

#include "kernels/cuda/gemm_math.cuh"
#include "kernels/cuda/nvfp4.cuh"
#include "kernels/cuda/weight_layout.h"
#include "kernels/ops/tuned_format.h"
#include "quant/csf_plane.h"

// For each TunedFormat, how a warp takes one panel to its registers, a group at a time.
//
//   SideOf(group)         Loads the word that a group needs from outside its own bytes, if any.
//   Take(bytes, side)     Only starts the lane's loads, so that many can be in flight.
//   Settle(raws, first)   Works out the scales of consecutive groups. Calls come in rising order.
//   Unpack(raw)           The operand for its Math.
//   kRescales             If so, the sums are first multiplied by what Settle returns.
//   residue()             The sums are multiplied by it at the end.
namespace ringlet::kernels::cuda {

// A group's bytes, in global or in shared memory.
template <bool kGlobal>
struct GroupBytes {
  template <class T>
  __device__ T At(int index) const {
    const T* value = reinterpret_cast<const T*>(start) + index;
    return kGlobal ? __ldg(value) : *value;
  }
  // The lane's codes of its first or second row.
  template <class Codes>
  __device__ Codes OfRow(int row) const {
    return At<Codes>(row * kLanes + Lane());
  }

  const std::byte* start;
};

template <int kBytes>
class PanelCodes {
 public:
  static constexpr int kGroupBytes = kBytes;
  static constexpr bool kRescales = false;

  __device__ PanelCodes(const Weight& weight, int panel)
      : start_(weight.data + int64_t{panel} * GroupsOf(weight) * kBytes) {}

  __device__ static int GroupsOf(const Weight& weight) {
    return WeightLayout::Blocks(weight.cols, kGroupInputs);
  }
  __device__ const std::byte* Group(int group) const { return start_ + int64_t{group} * kBytes; }
  __device__ static int group_bytes() { return kBytes; }
  __device__ static uint32_t SideOf(int) { return 0; }
  __device__ static float residue() { return 1; }

 private:
  const std::byte* start_;
};

// Straight from global memory.
template <class Reader>
__device__ typename Reader::Raw LoadGroup(const Reader& reader, int group) {
  return Reader::Take(GroupBytes<true>{reader.Group(group)}, reader.SideOf(group));
}

// So that only that layout is compiled in.
__device__ inline WeightLayout LayoutAs(WeightKernel kernel, Weight weight) {
  weight.kernel = kernel;
  return WeightLayout(weight);
}

class Bf16Reader : public PanelCodes<1024> {
 public:
  using Math = Bf16Math;
  using PanelCodes::PanelCodes;
  struct Raw {
    uint4 values[2];
  };

  template <class Bytes>
  __device__ static Raw Take(Bytes bytes, uint32_t) {
    return {{bytes.template OfRow<uint4>(0), bytes.template OfRow<uint4>(1)}};
  }
  template <int kGroups>
  __device__ static float Settle(Raw (&)[kGroups], int) {
    return 1;
  }
  __device__ static auto Unpack(const Raw& raw) {
    return Math::FromBf16(raw.values[0], raw.values[1]);
  }
};

// A panel has one F32 scale for each group. Its exponent is applied as an E8M0 scale. The sums are
// kept divided by its mantissa, whose ratio to the last one is between 1/2 and 2 whatever the
// scales.
template <class Arithmetic, bool kPowersOfTwo>
class Fp8Reader : public PanelCodes<512> {
 public:
  using Math = Arithmetic;
  static constexpr bool kRescales = !kPowersOfTwo;
  struct Raw {
    uint2 codes[2];
    uint32_t scale;
  };

  __device__ Fp8Reader(const Weight& weight, int panel)
      : PanelCodes(weight, panel), shift_(Log2(weight.format.block_cols / kGroupInputs)) {
    const WeightLayout layout = LayoutAs(WeightKernel::kFp8, weight);
    const int64_t grid_row = panel * kPanelRows >> Log2(weight.format.block_rows);
    scales_ = reinterpret_cast<const uint32_t*>(weight.data + layout.scales +
                                                grid_row * layout.scale_pitch);
  }

  __device__ uint32_t SideOf(int group) const {
    return __ldg(scales_ + (group >> (kPowersOfTwo ? shift_ : 2)));
  }
  template <class Bytes>
  __device__ static Raw Take(Bytes bytes, uint32_t scale) {
    return {{bytes.template OfRow<uint2>(0), bytes.template OfRow<uint2>(1)}, scale};
  }
  // Unless kPowersOfTwo, the groups lie in one block.
  template <int kGroups>
  __device__ float Settle(Raw (&raws)[kGroups], int) {
    static_assert(kGroups <= 4);
    const float before = mantissa_;
    if (kRescales) mantissa_ = FromBits((raws[0].scale & 0x807FFFFF) | 0x3F800000);
#pragma unroll
    for (Raw& raw : raws) raw.scale >>= 23;
    return before * Reciprocal(mantissa_);
  }
  __device__ static auto Unpack(const Raw& raw) { return Math::FromE4m3(raw.codes, raw.scale); }
  __device__ float residue() const { return mantissa_; }

 private:
  const uint32_t* scales_;
  int shift_;
  float mantissa_ = 1;
};

template <class Arithmetic, int kBytes>
class Fp4Codes : public PanelCodes<kBytes> {
 public:
  using Math = Arithmetic;
  using PanelCodes<kBytes>::PanelCodes;
  struct Raw {
    uint32_t codes[2];
    uint32_t scales[Math::kScaleRows];
  };

  __device__ static auto Unpack(const Raw& raw) { return Math::FromE2m1(raw.codes, raw.scales); }
};

template <class Math>
class Mxfp4Reader : public Fp4Codes<Math, 272> {
 public:
  using Fp4Codes<Math, 272>::Fp4Codes;
  using Raw = typename Fp4Codes<Math, 272>::Raw;

  // It takes the whole word that has a scale.
  template <class Bytes>
  __device__ static Raw Take(Bytes bytes, uint32_t) {
    Raw raw{{bytes.template OfRow<uint32_t>(0), bytes.template OfRow<uint32_t>(1)}};
#pragma unroll
    for (int i = 0; i < Math::kScaleRows; ++i)
      raw.scales[i] = bytes.template At<uint32_t>(2 * kLanes + Math::ScaleRow(i) / 4);
    return raw;
  }
  template <int kGroups>
  __device__ static float Settle(Raw (&raws)[kGroups], int) {
#pragma unroll
    for (Raw& raw : raws) {
#pragma unroll
      for (uint32_t& scale : raw.scales) scale >>= Lane() / 4 % 4 * 8;
    }
    return 1;
  }
};

template <class Math>
class CsfReader : public Fp4Codes<Math, 256> {
 public:
  using Raw = typename Fp4Codes<Math, 256>::Raw;

  __device__ CsfReader(const Weight& weight, int panel) : Fp4Codes<Math, 256>(weight, panel) {
    const WeightLayout layout = LayoutAs(WeightKernel::kMxfp4Csf, weight);
    const auto* header = reinterpret_cast<const WeightLayout::CsfPanel*>(
        weight.data + layout.scales + int64_t{panel} * layout.scale_pitch);
    masks_ = reinterpret_cast<const uint16_t*>(header + 1);
#pragma unroll
    for (int i = 0; i < Math::kScaleRows; ++i) bases_[i] = header->bases[Math::ScaleRow(i)];
    const std::byte* first = weight.data + layout.extras + 4 * int64_t{header->first_exception};
    next_ = static_cast<int>((first - reinterpret_cast<const std::byte*>(masks_)) / 4);
    left_ = header->end_exception - header->first_exception;
    Advance();
  }

  __device__ uint32_t SideOf(int group) const { return __ldg(masks_ + group); }
  template <class Bytes>
  __device__ static Raw Take(Bytes bytes, uint32_t mask) {
    return {{bytes.template OfRow<uint32_t>(0), bytes.template OfRow<uint32_t>(1)}, {mask}};
  }
  template <int kGroups>
  __device__ float Settle(Raw (&raws)[kGroups], int first) {
#pragma unroll
    for (Raw& raw : raws) {
#pragma unroll
      for (int i = Math::kScaleRows - 1; i >= 0; --i)
        raw.scales[i] = bases_[i] + (raw.scales[0] >> Math::ScaleRow(i) & 1);
    }
#pragma unroll 1
    for (; position() < (first + kGroups) * kRows; Advance()) {
#pragma unroll
      for (int row = 0; row < Math::kScaleRows; ++row) {
        // A bit for the group. Comparisons would compile to a tree of branches.
        const int ahead = position() - first * kRows - Math::ScaleRow(row);
        const uint32_t hit = ahead >= 0 && ahead % kRows == 0 ? 1U << ahead / kRows : 0;
#pragma unroll
        for (int i = 0; i < kGroups; ++i) {
          uint32_t& scale = raws[i].scales[row];
          scale ^= (scale ^ exception_ >> 24) & -(hit >> i & 1);
        }
      }
    }
    return 1;
  }

 private:
  static constexpr int kRows = kPanelRows;

  __device__ int position() const { return static_cast<int>(quant::PositionOf(exception_)); }
  __device__ void Advance() {
    exception_ = left_-- > 0 ? __ldg(reinterpret_cast<const uint32_t*>(masks_) + next_++) : ~0U;
  }

  const uint16_t* masks_;
  int next_;  // In words from the masks, since a pointer would spill a register.
  int left_;
  uint32_t exception_;  // After the last, one that lies beyond any matrix.
  uint32_t bases_[Math::kScaleRows];
};

class Nvfp4Reader : public PanelCodes<288> {
 public:
  using Math = Bf16Math;
  struct Raw {
    uint32_t codes[2];
    uint32_t scales;
  };

  __device__ Nvfp4Reader(const Weight& weight, int panel)
      : PanelCodes(weight, panel), global_scale_(GlobalScaleOf(weight)) {}

  template <class Bytes>
  __device__ static Raw Take(Bytes bytes, uint32_t) {
    return {{bytes.template OfRow<uint32_t>(0), bytes.template OfRow<uint32_t>(1)},
            bytes.template At<uint32_t>(Nvfp4ScaleWord())};
  }
  template <int kGroups>
  __device__ static float Settle(Raw (&)[kGroups], int) {
    return 1;
  }
  __device__ static auto Unpack(const Raw& raw) {
    return Math::FromBf16(WidenNvfp4(raw.codes[0], raw.scales, 0),
                          WidenNvfp4(raw.codes[1], raw.scales, 1));
  }
  __device__ float residue() const { return global_scale_; }

 private:
  float global_scale_;
};

// Calls use(std::type_identity<Reader>()). BF16 and NVFP4 have only the one Math.
template <class Math, class Use>
constexpr void WithReader(TunedFormat format, const Use& use) {
  switch (format) {
    case TunedFormat::kBf16:
      return use(std::type_identity<Bf16Reader>());
    case TunedFormat::kMxFp8:
      return use(std::type_identity<Fp8Reader<Math, true>>());
    case TunedFormat::kBlockFp8:
      return use(std::type_identity<Fp8Reader<Math, false>>());
    case TunedFormat::kMxfp4:
      return use(std::type_identity<Mxfp4Reader<Math>>());
    case TunedFormat::kMxfp4Csf:
      return use(std::type_identity<CsfReader<Math>>());
    case TunedFormat::kNvfp4:
      return use(std::type_identity<Nvfp4Reader>());
    case TunedFormat::kExl3:  // It has a kernel of its own.
    case TunedFormat::kNone:
      break;
  }
}

}  // namespace ringlet::kernels::cuda
