// Every operation that the host's back ends share has a case from PyTorch that can fail.
#include <set>

#include <gmock/gmock.h>

#include "kernels/reference/reference_backend.h"
#include "tests/kernels/pytorch/torch_case.h"

namespace ringlet::kernels {
namespace {

// A back end that has bound nothing, so `unbound` lists every operation that must have a kernel.
struct WithNoKernels final : Backend {
  const MemoryLayout& layout() const override { return kCpuLayout; }
  std::byte* AllocateBytes(int64_t) override { return nullptr; }
  std::span<std::byte> AllocatePinned(int64_t) override { return {}; }
  void AttachArena(std::shared_ptr<const Mapping>) override {}
  int64_t allocated_bytes() const override { return 0; }
  void WritePiece(const Weight&, int64_t, int64_t, const quant::PackedMatrix&) override {}
  DeviceQueue* queue() override { return nullptr; }
  void Synchronize() override {}
  void Settle() noexcept override {}
  void RunGraph(uint64_t, FunctionRef<void()>) override {}
  std::string arithmetic() const override { return ""; }
  bool batch_invariant() const override { return true; }
  void KeepInvariant() override {}
};

struct WithSharedKernels final : HostBackend {
  void WritePiece(const Weight&, int64_t, int64_t, const quant::PackedMatrix&) override {}
  std::string arithmetic() const override { return ""; }
  void ForEach(int64_t, FunctionRef<void(int64_t)>) override {}
  void Dots(Matrix<const float>, Matrix<const float>, Matrix<float>) override {}
  void Combine(float, const float*, float, const float*, int64_t, float*) override {}
  void Normalise(const float*, const float*, float, int64_t, float*) override {}
  void Sigmoids(const float*, int64_t, float*) override {}
  void Widen(const quant::RowFormat&, const std::byte*, float*) override {}
  void AddFloats(std::span<const Addend>, int64_t, void*, bool, float*) override {}
  std::pair<float, float> MaxAndSumExp(const float*, int64_t) override { return {}; }
};

// Replaces argument kIndex of `op` by what `change` makes of it.
template <size_t kIndex, class... Arguments>
void Alter(Op<void(Arguments...)>& op, const auto& change) {
  op.Wrap([change](const auto& kernel, Arguments... arguments) {
    std::tuple<std::conditional_t<std::is_abstract_v<std::remove_reference_t<Arguments>>, Arguments,
                                  std::remove_cvref_t<Arguments>>...>
    copies(arguments...);
    change(std::get<kIndex>(copies));
    std::apply(kernel, copies);
  });
}

// Calls `change` on argument kIndex once `op` has run.
template <size_t kIndex, class... Arguments>
void Spoil(Op<void(Arguments...)>& op, auto change) {
  op.Wrap([change](const auto& kernel, Arguments... arguments) {
    kernel(arguments...);
    change(std::get<kIndex>(std::tie(arguments...)));
  });
}

void Nudge(float& value) { value *= 1.0001F; }
void NudgeFirst(Matrix<float> y) { Nudge(*y.data); }
void Drop(float& value) { value = 0; }
void ShortenByOne(DeviceSpan<const TokenRow>& rows) { --rows.size; }

// A shard whose requests have each been changed. They last until the next call.
auto WithSampling(void (*change)(Sampling&)) {
  return [change, kept = std::make_shared<std::vector<LogitRequest>>()](LogitShard& shard) {
    kept->assign(shard.requests.data, shard.requests.data + shard.requests.size);
    for (LogitRequest& request : *kept) change(request.sampling);
    shard.requests.data = kept->data();
  };
}

struct PlantedFault {
  std::string op;
  void (*plant)(Backend&);
  std::string check = op;
};

std::vector<PlantedFault> PlantedFaults() {
  using B = Backend&;
  return {
      {"ResolveRows", [](B b) { Alter<1>(b.ResolveRows, [](auto& s) { --s.lengths[0]; }); }},
      {"NarrowToBf16", [](B b) { Spoil<1>(b.NarrowToBf16, [](auto* y) { ++*y; }); }, "Bf16"},
      {"WidenBf16", [](B b) { Spoil<1>(b.WidenBf16, [](auto y) { Nudge(y[0]); }); }, "Bf16"},
      {"RecordTokens", [](B b) { Alter<1>(b.RecordTokens, [](auto& rows) { rows.size = 64; }); },
       "LookUpDrafts"},
      {"LookUpDrafts",
       [](B b) { Alter<0>(b.LookUpDrafts, [](auto& l) { l.shortest_match = 3; }); }},
      {"KeepConfident", [](B b) { Alter<0>(b.KeepConfident, [](auto& g) { --g.previous.cols; }); }},
      {"AddressEngram", [](B b) { Alter<0>(b.AddressEngram, [](auto& h) { ++h.pad_token; }); }},
      {"RopeCosSin", [](B b) { Alter<2>(b.RopeCosSin, Nudge); }},
      {"SumSquares", [](B b) { Alter<2>(b.SumSquares, [](int64_t& first) { ++first; }); }},
      {"NormAcrossHeads", [](B b) { Alter<6>(b.NormAcrossHeads, Drop); }},
      {"WidenSums", [](B b) { Spoil<1>(b.WidenSums, NudgeFirst); }},
      {"GatherRows", [](B b) { Alter<1>(b.GatherRows, [](auto& requests) { --requests.size; }); }},
      {"PrepareRows", [](B b) { Alter<1>(b.PrepareRows, [](auto& r) { r.position_offset = 0; }); }},
      {"QuantizeRows", [](B b) { Spoil<2>(b.QuantizeRows, [](auto* p) { *p ^= std::byte{1}; }); }},
      {"DequantizeRows", [](B b) { Spoil<2>(b.DequantizeRows, NudgeFirst); }},
      {"WriteWindow", [](B b) { Alter<1>(b.WriteWindow, ShortenByOne); }},
      {"CompressKv", [](B b) { Alter<0>(b.CompressKv, [](auto& state) { state.bias = {}; }); }},
      {"WriteCompressedKv", [](B b) { Alter<0>(b.WriteCompressedKv, [](auto& x) { --x.rows; }); }},
      {"HcCoefficients", [](B b) { Alter<1>(b.HcCoefficients, [](auto& w) { ++w.iterations; }); }},
      {"HcPre", [](B b) { Alter<3>(b.HcPre, Drop); }},
      {"HcPost", [](B b) { Spoil<0>(b.HcPost, NudgeFirst); }},
      {"HcMean", [](B b) { Alter<3>(b.HcMean, [](int64_t& column) { ++column; }); }},
      {"EngramGate", [](B b) { Alter<4>(b.EngramGate, Drop); }},
      {"NormStreams", [](B b) { Alter<3>(b.NormStreams, Drop); }},
      {"MixStreams", [](B b) { Alter<0>(b.MixStreams, [](auto& x) { x.cols = x.cols / 3 * 2; }); }},
      {"AddToStreams", [](B b) { Spoil<0>(b.AddToStreams, NudgeFirst); }},
      {"AddConvolved", [](B b) { Alter<0>(b.AddConvolved, [](auto& conv) { --conv.dilation; }); }},
      {"MixDepths", [](B b) { Alter<2>(b.MixDepths, [](auto& mix) { mix.starts = false; }); }},
      {"GateRows", [](B b) { Alter<1>(b.GateRows, [](auto& gate) { gate.silu = false; }); }},
      {"TakeColumns", [](B b) { Alter<1>(b.TakeColumns, Nudge); }},
      {"ExpandSelection", [](B b) { Alter<1>(b.ExpandSelection, [](int64_t& pool) { --pool; }); }},
      {"FollowRows", [](B b) { Alter<2>(b.FollowRows, [](auto& y) { --y.size; }); }},
      {"KeepLastRows",
       [](B b) { Alter<2>(b.KeepLastRows, [](auto& lengths) { ++lengths.data; }); }},
      {"SelectExperts",
       [](B b) { Alter<0>(b.SelectExperts, [](auto& r) { r.kept_groups = r.groups; }); }, "Route"},
      {"SelectExperts", [](B b) { Alter<0>(b.SelectExperts, [](auto& r) { Nudge(r.scale); }); },
       "Route"},
      {"GroupByExpert", [](B b) { Alter<0>(b.GroupByExpert, [](auto& r) { ++r.top_k; }); },
       "Route"},
      {"RunExchange",
       [](B b) { Spoil<3>(b.RunExchange, [](void* v) { ++*static_cast<char*>(v); }); }},
      {"ProposeTokens",
       [](B b) { Alter<0>(b.ProposeTokens, WithSampling([](auto& s) { s.min_p *= 0.7F; })); },
       "Sampling"},
      {"ProposeTokens",  // It keeps the right tokens, and samples them at the wrong rates.
       [](B b) {
         Alter<0>(b.ProposeTokens, WithSampling([](auto& s) {
                    if (!s.uses_min_p()) s.temperature *= 2;
                  }));
       },
       "Sampling"},
      {"BeginCutoffs", [](B b) { Spoil<1>(b.BeginCutoffs, [](auto c) { Nudge(c[0].max_logit); }); },
       "Sampling"},
      {"CountBins",
       [](B b) { Alter<0>(b.CountBins, WithSampling([](auto& s) { s.frequency_penalty = 0; })); },
       "Sampling"},
      {"NarrowCutoffs", [](B b) { Spoil<4>(b.NarrowCutoffs, [](auto c) { ++c[0].wanted; }); },
       "Sampling"},
      {"ListLogits",
       [](B b) {
         Alter<0>(b.ListLogits, WithSampling([](auto& s) { s.top_k = std::min(s.top_k, 1); }));
       },
       "Sampling"},
      {"CutOffLists",
       [](B b) {
         Spoil<2>(b.CutOffLists, [](auto c) {
           for (int64_t i = 0; i < c.size; ++i) Nudge(c[i].max_logit);
         });
       },
       "Sampling"},
      {"ChooseTokens", [](B b) { Spoil<3>(b.ChooseTokens, [](auto t) { Nudge(t[0].logprob); }); },
       "Sampling"},
      {"TopLogprobs",
       [](B b) { Spoil<2>(b.TopLogprobs, [](auto top) { std::swap(top.data[3], top.data[4]); }); },
       "Sampling"},
  };
}

TEST(PlantedFaults, ThereIsOneForEverySharedOperation) {
  const WithNoKernels all;
  std::set<std::string_view> unchecked(all.unbound().begin(), all.unbound().end());
  const WithSharedKernels host;
  for (const std::string_view op : host.unbound()) unchecked.erase(op);
  for (const PlantedFault& fault : PlantedFaults()) unchecked.erase(fault.op);
  // These compute nothing. Any other needs a case in tests/oracle/ops, a check and a fault.
  EXPECT_THAT(unchecked, testing::UnorderedElementsAre("UploadBytes", "DownloadBytes", "ZeroBytes",
                                                       "CopyBytes", "CopySnapshot", "AwaitHost",
                                                       "CallHost", "Fork", "Join"));
}

TEST(PlantedFaults, EachDisagreesWithPyTorch) {
  for (const PlantedFault& fault : PlantedFaults()) {
    ReferenceBackend backend;
    fault.plant(backend);
    EXPECT_THAT(DisagreementsWithTorch(backend, fault.check), testing::Not(testing::IsEmpty()))
        << fault.op;
  }
}

}  // namespace
}  // namespace ringlet::kernels
