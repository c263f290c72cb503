#pragma once

#include <span>

#include "kernels/ops/attention.h"
#include "kernels/ops/device.h"
#include "kernels/ops/kv_cache.h"
#include "kernels/ops/moe.h"
#include "kernels/ops/op.h"

namespace ringlet::kernels {

class Backend;

// One layer's queries, keys and values, each [rows, heads * head_dim].
struct Qkv {
  Matrix<float> queries;
  Matrix<float> keys;
  Matrix<const float> values;
  DeviceSpan<const float> query_norm;  // RMSNorm's weight for each head, or empty for none.
  DeviceSpan<const float> key_norm;
  float epsilon = 0;
};

// The arguments of a Linear. One with no outputs is passed over.
struct LinearJob {
  static constexpr int kMost = 7;

  TypedInput x;
  Weight weight;
  DeviceSpan<const float> bias;
  float scale = 1;
  Matrix<float> y;
};

// What is done to one matrix, in this order. One with no columns is passed over.
struct RowJob {
  static constexpr int kMost = 4;

  const CompressorState* compressor = nullptr;  // CompressKv, into x.
  Matrix<float> x;
  RowRecipe recipe;  // PrepareRows.
  DeviceSpan<const TokenRow> rows;
  // With either of these x has one head, and is scratch.
  const SlidingWindow* window = nullptr;  // QuantizeRows, into its fresh rows.
  const CompressedKv* cache = nullptr;    // WriteCompressedKv.
};

// WriteWindow for each of these that keeps anything.
struct WindowWrites {
  static constexpr int kMost = 4;

  std::span<const SlidingWindow> windows;
  DeviceSpan<const TokenRow> rows;
};

// The arguments of an MlaAttention.
struct MlaJob {
  Matrix<const float> queries;
  MlaKv kv;
  DeviceSpan<const float> sinks;
  float scale = 1;
  DeviceSpan<const TokenRow> rows;
  Matrix<const int32_t> pages;
  Matrix<float> y;
};

// A sublayer's output. Unless `open` is null, that is this rank's part, and it has been published.
struct Update {
  Matrix<float> values;
  const OpenSum* open = nullptr;
};

// Ends the sum, if it is open.
void Complete(const Device& device, const Update& update);

// Each of these is by default its parts, which fused.cc enqueues. A back end binds a kernel to one
// only for speed, and may leave undefined what the comment calls scratch.
struct FusedOps : virtual OpTable {
  explicit FusedOps(Backend& parts);

  // NormAndRope on the queries and on the keys, which are scratch, and then WriteKvCache.
  Op<void(const Qkv& qkv, Matrix<const float> cos_sin, DeviceSpan<const TokenRow> rows,
          Matrix<const int32_t> pages, const KvCache& cache)>
      RopeAndWriteKvCache;

  // None of the jobs reads what another writes, here or in the next.
  Op<void(std::span<const LinearJob> jobs)> Linears;
  Op<void(std::span<const RowJob> jobs, Matrix<const int32_t> pages, const WindowWrites& writes)>
      PrepareSeveral;

  // MlaAttention, PrepareRows on its result and, if it `keeps` the rows, WriteWindow.
  Op<void(const MlaJob& job, const RowRecipe& recipe, bool keeps)> AttendAndPrepare;

  // SelectExperts into routing.scratch, and then GroupByExpert.
  Op<void(const Router& router, const RouterInputs& inputs, const Routing& routing,
          DeviceSpan<uint64_t> digest)>
      Route;
  // The router's Linear, into inputs.logits, and then Route.
  Op<void(const LinearJob& job, const Router& router, const RouterInputs& inputs,
          const Routing& routing, DeviceSpan<uint64_t> digest)>
      LinearAndRoute;

  // Linear or ExpertsDown, and then the sum's first phase. y is scratch.
  Op<void(TypedInput x, const Weight& weight, Matrix<float> y, const OpenSum& sum)>
      LinearAndPublish;
  Op<void(TypedInput hidden, const Routing& routing, const ExpertTable& experts, Matrix<float> y,
          const OpenSum& sum)>
      ExpertsDownAndPublish;

  // Complete, and then AddAndNorm. The update is scratch, here and in the next.
  Op<void(Matrix<float> residual, const Update& update, DeviceSpan<const float> bias, float scale,
          DeviceSpan<const float> weight, float epsilon, TypedOutput y)>
      SumAndNorm;
  // Complete, HcPost, and HcPre with the same coefficients.
  Op<void(Matrix<float> residual, const Update& update, Matrix<const float> coefficients,
          DeviceSpan<const float> norm, float epsilon, TypedOutput y)>
      SumAndMix;
};

}  // namespace ringlet::kernels
