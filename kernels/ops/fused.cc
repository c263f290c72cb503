#include "kernels/ops/fused.h"

#include "kernels/ops/backend.h"

namespace ringlet::kernels {
namespace {

void Publish(const Device& device, const OpenSum& sum, Matrix<float> y) {
  device.RunExchange(sum.publishing, sum.arena, *sum.movement, y.data);
}

void RopeAndWriteInParts(Backend& parts, const Qkv& qkv, Matrix<const float> cos_sin,
                         DeviceSpan<const TokenRow> rows, Matrix<const int32_t> pages,
                         const KvCache& cache) {
  parts.NormAndRope(qkv.queries, cache.format.width, qkv.query_norm, qkv.epsilon, cos_sin);
  parts.NormAndRope(qkv.keys, cache.format.width, qkv.key_norm, qkv.epsilon, cos_sin);
  parts.WriteKvCache(qkv.keys, qkv.values, rows, pages, cache);
}

void LinearsInParts(Backend& parts, std::span<const LinearJob> jobs) {
  for (const auto& [x, weight, bias, scale, y] : jobs) {
    if (y.cols > 0) parts.Linear(x, weight, bias, scale, y);
  }
}

void PrepareInParts(Backend& parts, std::span<const RowJob> jobs, Matrix<const int32_t> pages,
                    const WindowWrites& writes) {
  for (const auto& [compressor, x, recipe, rows, window, cache] : jobs) {
    if (x.cols == 0) continue;
    if (compressor != nullptr) parts.CompressKv(*compressor, rows, x);
    parts.PrepareRows(x, recipe, rows);
    if (window != nullptr) parts.QuantizeRows(x, window->format, window->fresh);
    if (cache != nullptr) parts.WriteCompressedKv(x, rows, pages, *cache);
  }
  for (const SlidingWindow& window : writes.windows) {
    if (window.format.width * window.kept > 0) parts.WriteWindow(window, writes.rows);
  }
}

void AttendInParts(Backend& parts, const MlaJob& job, const RowRecipe& recipe, bool keeps) {
  parts.MlaAttention(job.queries, job.kv, job.sinks, job.scale, job.rows, job.pages, job.y);
  parts.PrepareRows(job.y, recipe, job.rows);
  if (keeps) parts.WriteWindow(job.kv.recent, job.rows);
}

}  // namespace

void Complete(const Device& device, const Update& update) {
  if (const OpenSum* sum = update.open)
    device.RunExchange(sum->adding, sum->arena, *sum->movement, update.values.data);
}

FusedOps::FusedOps(Backend& parts)
    : RopeAndWriteKvCache(this, "RopeAndWriteKvCache",
                          std::bind_front(RopeAndWriteInParts, std::ref(parts))),
      Linears(this, "Linears", std::bind_front(LinearsInParts, std::ref(parts))),
      PrepareSeveral(this, "PrepareSeveral", std::bind_front(PrepareInParts, std::ref(parts))),
      AttendAndPrepare(this, "AttendAndPrepare", std::bind_front(AttendInParts, std::ref(parts))),
      Route(this, "Route",
            [&parts](auto& router, auto& inputs, auto& routing, auto digest) {
              parts.SelectExperts(router, inputs, routing.scratch);
              parts.GroupByExpert(router, routing, digest);
            }),
      LinearAndRoute(this, "LinearAndRoute",
                     [&parts](auto& job, auto&&... rest) {
                       LinearsInParts(parts, {&job, 1});
                       parts.Route(rest...);
                     }),
      LinearAndPublish(this, "LinearAndPublish",
                       [&parts](auto x, auto& weight, auto y, auto& sum) {
                         parts.Linear(x, weight, {}, 1, y);
                         Publish(parts, sum, y);
                       }),
      ExpertsDownAndPublish(this, "ExpertsDownAndPublish",
                            [&parts](auto hidden, auto& routing, auto experts, auto y, auto& sum) {
                              parts.ExpertsDown(hidden, routing, experts, y);
                              Publish(parts, sum, y);
                            }),
      SumAndNorm(this, "SumAndNorm",
                 [&parts](auto residual, auto& update, auto... rest) {
                   Complete(parts, update);
                   parts.AddAndNorm(residual, update.values, rest...);
                 }),
      SumAndMix(this, "SumAndMix",
                [&parts](auto residual, auto& update, auto coefficients, auto... rest) {
                  Complete(parts, update);
                  parts.HcPost(residual, update.values, coefficients);
                  parts.HcPre(residual, coefficients, rest...);
                }) {}

}  // namespace ringlet::kernels
