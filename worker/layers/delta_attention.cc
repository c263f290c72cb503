#include "worker/layers/heads.h"
#include "worker/layers/linear.h"
#include "worker/layers/sublayer.h"

namespace ringlet::worker {
namespace {

using model::Role;

// A projection, and the short convolution that follows it.
struct FilteredLinear {
  // Its fresh inputs are the projection's results.
  FilteredLinear(const Linear& projection, DeviceSpan<const float> weights, int64_t taps,
                 int64_t kept, std::byte* windows)
      : linear(projection),
        conv{
            {{linear.output.cols}, kept, windows, reinterpret_cast<std::byte*>(linear.output.data)},
            weights,
            taps} {}
  FilteredLinear() = default;

  Linear linear;
  kernels::ShortConv conv;
};

// The heads are divided, and a head's arithmetic does not depend on the rank count.
class Delta final : public Sublayer {
 public:
  Delta(const model::DeltaAttention& kind, const LayerContext& context, int64_t layer)
      : backend_(context.backend), kind_(kind) {
    const ShardWeights& weights = context.weights;
    const PartBuffers& buffers = context.memory.Of(model::PartKind::kAttention, layer);
    const model::AttentionBlock& block = context.model.layers[layer].attention;
    const model::LayerShard& held = context.shard.layers[layer];
    const auto linear = [&](Role role, std::string_view output) {
      return Linear{weights.MatrixOf(role, layer), buffers.Rows(output)};
    };
    const auto filtered = [&](const Linear& projection, Role filter, std::string_view kept) {
      return FilteredLinear(projection, weights.VectorOf(filter, layer), kind.taps,
                            kind.KeptInputs(context.engine), buffers.Bytes(kept));
    };
    query_ = filtered(linear(Role::kQuery, "queries"), Role::kQueryFilter, "kept_queries");
    key_ = filtered(linear(Role::kKey, "keys"), Role::kKeyFilter, "kept_keys");
    value_ = filtered(linear(Role::kValue, "values"), Role::kValueFilter, "kept_values");
    forget_down_ = linear(Role::kForgetDown, "low_rank_forget");
    forget_ = linear(Role::kForget, "forget");
    beta_ = linear(Role::kBeta, "beta");
    gate_down_ = linear(Role::kOutputGateDown, "low_rank_gate");
    gate_ = linear(Role::kOutputGate, "gate");
    output_ = weights.MatrixOf(Role::kOutput, layer);

    const kernels::DeltaShape shape{block.head_dim, kind.value_dim};
    inputs_ = {shape,
               {held.heads, held.kv_heads, block.group()},
               query_.conv,
               key_.conv,
               value_.conv,
               forget_.output,
               weights.VectorOf(Role::kForgetBias, layer),
               weights.VectorOf(Role::kLogRates, layer),
               kind.lower_bound,
               beta_.output};
    tokens_ = buffers.Rows("tokens");
    state_ = {shape,
              {{tokens_.cols},
               model::DeltaAttention::KeptTokens(context.engine),
               buffers.Bytes("kept_tokens"),
               buffers.Bytes("tokens")},
              buffers.Rows("states"),
              buffers.Rows<int32_t>("state_lengths")};
    gating_ = {gate_.output, kind.silu_gate, weights.VectorOf(Role::kOutputNorm, layer),
               context.model.norm_epsilon};
    attended_ = buffers.Rows("attended");
    gated_ = buffers.Typed("gated", context.engine);
  }

  void Compute(const Batch& batch, kernels::TypedInput x) const override {
    const bool low_forget = kind_.forget_rank > 0;
    const bool low_gate = kind_.gate_rank > 0;
    backend_.Linears(std::array{query_.linear.Job(x), key_.linear.Job(x), value_.linear.Job(x),
                                beta_.Job(x), (low_forget ? forget_down_ : forget_).Job(x),
                                (low_gate ? gate_down_ : gate_).Job(x)});
    const auto raised = [&](bool low, const Linear& down, const Linear& up) {
      return low ? up.Job(down.output.Top(x.rows)) : kernels::LinearJob{};
    };
    if (low_forget || low_gate) {
      backend_.Linears(std::array{raised(low_forget, forget_down_, forget_),
                                  raised(low_gate, gate_down_, gate_)});
    }
    backend_.PrepareDelta(inputs_, batch.rows, tokens_.Top(x.rows));
    backend_.DeltaRule(state_, batch.sequences(), attended_.Top(x.rows));
    backend_.PrepareSeveral(
        {}, batch.block_table,
        {std::array{query_.conv.inputs, key_.conv.inputs, value_.conv.inputs, state_.tokens},
         batch.rows});
  }

  void Output(const Batch& batch, Matrix<float> partial) const override {
    const kernels::TypedOutput gated = gated_.Top(partial.rows);
    GateHeads(backend_, attended_.Top(partial.rows), kind_.value_dim, gating_, gated);
    batch.reducer->Linear(batch, gated, output_, kind_.value_dim, partial);
  }

 private:
  kernels::Backend& backend_;
  const model::DeltaAttention& kind_;
  FilteredLinear query_;
  FilteredLinear key_;
  FilteredLinear value_;
  Linear forget_down_;
  Linear forget_;
  Linear beta_;
  Linear gate_down_;
  Linear gate_;
  kernels::Weight output_;
  kernels::DeltaInputs inputs_;
  kernels::DeltaState state_;
  kernels::OutputGate gating_;
  Matrix<float> tokens_;
  Matrix<float> attended_;
  kernels::TypedOutput gated_;
};

}  // namespace

std::unique_ptr<Sublayer> MakeSublayer(const model::DeltaAttention& kind,
                                       const LayerContext& context, int64_t layer) {
  return std::make_unique<Delta>(kind, context, layer);
}

}  // namespace ringlet::worker
