#pragma once

#include "kernels/cpu/simd.h"
#include "kernels/cpu/simd_multiply.h"
#include "kernels/cpu/simd_rows.h"
#include "kernels/cpu/simd_scaled.h"
#include "kernels/cpu/simd_trellis.h"
#include "kernels/ops/delta_rule.h"
#include "kernels/ops/rules/fixed_sums.h"

// The loops of Simd, written once over a vector type V of eight floats. A file per instruction set
// defines V in an unnamed namespace, which keeps these instances local to it. Call no other inline
// function from here, std:: included: the linker could hand its copy to a CPU that cannot run it.
namespace ringlet::kernels::simd {

inline constexpr float kMinusInfinity = -__builtin_inff();

// Within 2 ulp, except that it gives 0 from about -87.7 down and stops growing at 88. Keeps NaN.
template <class V>
[[gnu::always_inline]] inline V Exp(V x) {
  x = Min(V::Splat(88), Max(V::Splat(-88), x));
  const V twos = Round(x * V::Splat(1.44269504F));
  // ln 2 in two pieces, the first so short that its product is exact.
  V rest = Fma(twos, V::Splat(-0.693359375F), x);
  rest = Fma(twos, V::Splat(2.12194440e-4F), rest);
  constexpr float kTaylor[] = {1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1, 1};
  V sum = V::Splat(1.0F / 5040);
#pragma GCC unroll 8
  for (const float coefficient : kTaylor) sum = Fma(sum, rest, V::Splat(coefficient));
  return sum * PowerOfTwo(twos);
}

template <class V>
void Combine(float a, const float* x, float b, const float* z, int64_t count, float* y) {
  ForLanes<V>(
      count, [&](auto at) { at.Store(Fma(V::Splat(a), at.Load(x), V::Splat(b) * at.Load(z)), y); });
}

template <class V>
void Scale(float a, const float* x, int64_t count, float* y) {
  ForLanes<V>(count, [&](auto at) { at.Store(V::Splat(a) * at.Load(x), y); });
}

// ToFixed and FitsFixed, four terms at a time.
template <class V>
bool AddFixed(float a, const float* x, int64_t count, int64_t* sums) {
  using Terms = float __attribute__((vector_size(16)));
  using Doubles = double __attribute__((vector_size(32)));
  using Sums = uint64_t __attribute__((vector_size(32)));
  auto fits = Terms{} == 0;
  const auto add = [&](int64_t first, int64_t lanes) __attribute__((always_inline)) {
    Terms terms = {};
    Sums total = {};
    __builtin_memcpy(&terms, x + first, lanes * sizeof(float));
    __builtin_memcpy(&total, sums + first, lanes * sizeof(int64_t));
    terms *= a;
    fits &= (terms > -kFixedRange) & (terms < kFixedRange);
    const Doubles wide = {terms[0], terms[1], terms[2], terms[3]};
    total += Sums(wide * double{kFixedScale} + kRoundingShift) - kRoundingShiftBits;
    __builtin_memcpy(sums + first, &total, lanes * sizeof(int64_t));
  };
  int64_t done = 0;
  for (; done + 4 <= count; done += 4) add(done, 4);
  for (; done < count; ++done) add(done, 1);
  return (fits[0] & fits[1] & fits[2] & fits[3]) != 0;
}

// cap * tanh(x / cap).
template <class V>
[[gnu::always_inline]] inline V SoftCap(V x, float cap) {
  const V odds = Exp(x * V::Splat(2 / cap));
  return (odds - V::Splat(1)) / (odds + V::Splat(1)) * V::Splat(cap);
}

template <class V>
void Activate(const float* gate, const float* up, Glu glu, int64_t count, float* y) {
  if (glu.gate_cap > 0) {
    return ForLanes<V>(count, [&](auto at) {
      const V g = at.Load(gate);
      at.Store(SoftCap(g, glu.gate_cap) / (V::Splat(1) + Exp(V{} - g)) *
                   SoftCap(at.Load(up), glu.up_cap),
               y);
    });
  }
  ForLanes<V>(count, [&](auto at) {
    const V g = Min(V::Splat(glu.limit), at.Load(gate));
    const V u = Max(V::Splat(-glu.limit), Min(V::Splat(glu.limit), at.Load(up)));
    at.Store(g / (V::Splat(1) + Exp(V{} - g)) * u, y);
  });
}

template <class V>
void Sigmoids(float a, const float* x, int64_t count, float* y) {
  ForLanes<V>(count, [&](auto at) {
    at.Store(V::Splat(1) / (V::Splat(1) + Exp(V::Splat(-a) * at.Load(x))), y);
  });
}

template <class V>
void DeltaStep(const float* token, int64_t key_dim, const float* value, float beta, float* tile,
               float* y) {
  constexpr int kWidth = DeltaShape::kTileValues;
  constexpr int kVectors = kWidth / V::kLanes;
  const float* key = token + key_dim;
  const float* decay = key + key_dim;
  V deltas[kVectors] = {};
  for (int64_t i = 0; i < key_dim; ++i) {
    const V weight = V::Splat(key[i] * decay[i]);
#pragma GCC unroll 4
    for (int j = 0; j < kVectors; ++j)
      deltas[j] = Fma(weight, V::Load(tile + i * kWidth + j * V::kLanes), deltas[j]);
  }
#pragma GCC unroll 4
  for (int j = 0; j < kVectors; ++j)
    deltas[j] = V::Splat(beta) * (V::Load(value + j * V::kLanes) - deltas[j]);
  V sums[kVectors] = {};
  for (int64_t i = 0; i < key_dim; ++i) {
#pragma GCC unroll 4
    for (int j = 0; j < kVectors; ++j) {
      float* at = tile + i * kWidth + j * V::kLanes;
      const V state = Fma(V::Splat(key[i]), deltas[j], V::Splat(decay[i]) * V::Load(at));
      state.Store(at);
      sums[j] = Fma(V::Splat(token[i]), state, sums[j]);
    }
  }
#pragma GCC unroll 4
  for (int j = 0; j < kVectors; ++j) sums[j].Store(y + j * V::kLanes);
}

template <class V>
void RmsNorm(const float* x, const float* weight, float epsilon, int64_t count, float* y) {
  V squares = {};
  ForLanes<V>(count, [&](auto at) { squares = Fma(at.Load(x), at.Load(x), squares); });
  const float mean = SumOfLanes(squares) / static_cast<float>(count);
  const float factor = 1 / __builtin_sqrtf(mean + epsilon);
  if (weight == nullptr) return Scale<V>(factor, x, count, y);
  ForLanes<V>(count,
              [&](auto at) { at.Store(at.Load(x) * V::Splat(factor) * at.Load(weight), y); });
}

template <class V>
void AddPositive(float a, const float* x, int64_t count, float* y) {
  ForLanes<V>(count,
              [&](auto at) { at.Store(Fma(V::Splat(a), Max(at.Load(x), V{}), at.Load(y)), y); });
}

template <class V>
void Rotate(float* x, const float* cos_sin, int64_t half) {
  ForLanes<V>(half, [&](auto at) {
    const V cos = at.Load(cos_sin);
    const V sin = at.Load(cos_sin + half);
    const V first = at.Load(x);
    const V second = at.Load(x + half);
    at.Store(first * cos - second * sin, x);
    at.Store(second * cos + first * sin, x + half);
  });
}

template <class V>
float Largest(const float* x, int64_t count) {
  V largest = V::Splat(kMinusInfinity);
  ForLanes<V>(count, [&](auto at) { largest = Max(at.Load(x, kMinusInfinity), largest); });
  float lanes[V::kLanes];
  largest.Store(lanes);
  float result = kMinusInfinity;
  for (const float lane : lanes) result = lane > result ? lane : result;
  return result;
}

template <class V>
float SumExp(const float* x, float shift, float a, int64_t count, float* y) {
  V total = {};
  ForLanes<V>(count, [&](auto at) {
    const V term = Exp((at.Load(x, kMinusInfinity) - V::Splat(shift)) * V::Splat(a));
    if (y != nullptr) at.Store(term, y);
    total = total + term;
  });
  return SumOfLanes(total);
}

// kTerms is the number of addends, or 0 for any. The usual numbers get loops that keep all their
// pointers in registers.
template <class V, int kTerms>
void AddTerms(const Addend* addends, int64_t terms, int64_t count, void* publish, bool publish_bf16,
              float* keep) {
  const Addend first = addends[0];
  const Addend second = addends[kTerms == 2 ? 1 : 0];
  ForLanes<V>(count, [=](auto at) {
    const auto load = [&](const Addend& addend) {
      return addend.bf16 ? at.LoadBf16(static_cast<const uint16_t*>(addend.values))
                         : at.Load(static_cast<const float*>(addend.values));
    };
    V sum = kTerms == 2 ? load(first) + load(second) : load(first);
    for (int64_t term = 1; kTerms == 0 && term < terms; ++term) sum = sum + load(addends[term]);
    if (publish != nullptr && publish_bf16) {
      at.StoreBf16(sum, static_cast<uint16_t*>(publish));
      sum = at.LoadBf16(static_cast<uint16_t*>(publish));
    } else if (publish != nullptr) {
      at.Store(sum, static_cast<float*>(publish));
    }
    if (keep != nullptr) at.Store(sum, keep);
  });
}

template <class V>
void Add(const Addend* addends, int64_t terms, int64_t count, void* publish, bool publish_bf16,
         float* keep) {
  const bool only_copies = terms == 1 && !addends[0].bf16 && !(publish != nullptr && publish_bf16);
  if (only_copies) {
    if (publish != nullptr) __builtin_memcpy(publish, addends[0].values, count * sizeof(float));
    if (keep != nullptr) __builtin_memmove(keep, addends[0].values, count * sizeof(float));
    return;
  }
  const auto add = terms == 1 ? AddTerms<V, 1> : terms == 2 ? AddTerms<V, 2> : AddTerms<V, 0>;
  add(addends, terms, count, publish, publish_bf16, keep);
}

// Four streams with prefetch, so that the limit is no easier to reach than the kernels make it.
template <class V>
float Read(const float* x, int64_t count) {
  constexpr int kStreams = 4;
  V sums[kStreams] = {};
  const int64_t length = count / kStreams;
  for (int64_t i = 0; i < length; i += 2 * V::kLanes) {
#pragma GCC unroll 8
    for (int s = 0; s < kStreams; ++s) {
      const float* line = x + s * length + i;
      Prefetch(reinterpret_cast<const std::byte*>(line) + Ahead(kStreams));
      sums[s] = sums[s] + (V::Load(line) + V::Load(line + V::kLanes));
    }
  }
  return SumOfLanes(sums[0] + sums[1] + sums[2] + sums[3]);
}

template <class V>
float RepeatFma(int64_t operations) {
  constexpr int kChains = 12;
  V sums[kChains];
  for (int i = 0; i < kChains; ++i) sums[i] = V::Splat(static_cast<float>(i + operations));
  for (; operations > 0; operations -= 2 * kChains * V::kLanes) {
#pragma GCC unroll 12
    for (V& sum : sums) sum = Fma(sum, V::Splat(0.5F), V::Splat(1));
  }
  V total = {};
#pragma GCC unroll 12
  for (const V& sum : sums) total = total + sum;
  return SumOfLanes(total);
}

template <class V>
constexpr Simd MakeSimd(const char* name, const Fp4Gemms* fp4 = nullptr,
                        const RoundedGemm* fp8 = nullptr) noexcept {
  return {.name = name,
          .mxfp4 = fp4 != nullptr ? &fp4->mxfp4 : nullptr,
          .nvfp4 = fp4 != nullptr ? &fp4->nvfp4 : nullptr,
          .fp8 = fp8,
          .multiply = Multiply<V>,
          .multiply_fp8 = MultiplyFp8<V>,
          .multiply_fp4 = MultiplyFp4<V>,
          .multiply_trellis = MultiplyTrellis<V>,
          .dots = Dots<V>,
          .unpack = Unpack<V>,
          .combine = Combine<V>,
          .scale = Scale<V>,
          .add_fixed = AddFixed<V>,
          .glu = Activate<V>,
          .sigmoid = Sigmoids<V>,
          .delta = DeltaStep<V>,
          .rms_norm = RmsNorm<V>,
          .add_positive = AddPositive<V>,
          .rotate = Rotate<V>,
          .max = Largest<V>,
          .sum_exp = SumExp<V>,
          .add = Add<V>,
          .read = Read<V>,
          .fma = RepeatFma<V>};
}

}  // namespace ringlet::kernels::simd
