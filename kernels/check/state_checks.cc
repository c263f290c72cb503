#include "kernels/check/state_checks.h"

namespace ringlet::kernels {
namespace {

struct RunOfRows {
  int32_t slot, begin, end;
};

SequenceRows StepOfRuns(Backend& backend, std::initializer_list<RunOfRows> runs) {
  std::vector<TokenRow> rows;
  std::vector<int32_t> offsets = {0};
  for (const auto& [slot, begin, end] : runs) {
    for (int32_t position = begin; position < end; ++position) rows.push_back({slot, 0, position});
    offsets.push_back(static_cast<int32_t>(rows.size()));
  }
  return {backend.Store<TokenRow>(rows), 0, backend.Store<int32_t>(offsets)};
}

// For two slots.
SlidingWindow WindowOfFloats(Backend& backend, int64_t width, int64_t kept) {
  return {{width}, kept, backend.AllocateBytes(2 * kept * 4 * width)};
}

void Refresh(SlidingWindow& window, Matrix<float> rows) {
  window.fresh = reinterpret_cast<std::byte*>(rows.data);
}

}  // namespace

Floats RunDeltaRule(Rig& rig, DeltaShape shape, int64_t group, float lower_bound) {
  constexpr int64_t kHeads = 2;
  constexpr int64_t kBehind = 3;
  Backend& backend = rig.backend;
  const auto conv = [&](int64_t width) {
    return ShortConv{WindowOfFloats(backend, width, 3 + kBehind), rig.Vector(4 * width), 4};
  };
  const int64_t forgets = kHeads * (lower_bound < 0 ? shape.key_dim : 1);
  // The rank's two heads have different key heads.
  DeltaInputs inputs{.shape = shape,
                     .heads = {{group - 1, group + 1}, {0, kHeads}, group},
                     .queries = conv(kHeads * shape.key_dim),
                     .keys = conv(kHeads * shape.key_dim),
                     .values = conv(kHeads * shape.value_dim),
                     .forget_bias = backend.Store<float>(Floats(forgets, -3)),
                     .log_rates = rig.Vector(kHeads),
                     .lower_bound = lower_bound};
  const int64_t tiles = kHeads * shape.tiles();
  DeltaState state{shape, WindowOfFloats(backend, kHeads * shape.floats(), kBehind),
                   rig.Output(2, tiles * shape.tile_floats()),
                   Shaped(backend.Store<int32_t>(std::vector<int32_t>(2 * tiles, 9)), 2, tiles)};
  Floats all;
  const auto run = [&](const SequenceRows& step) {
    const int64_t rows = step.rows.size;
    for (ShortConv* each : {&inputs.queries, &inputs.keys, &inputs.values})
      Refresh(each->inputs, rig.Input(rows, each->inputs.format.width));
    inputs.forget = rig.Input(rows, forgets);
    inputs.beta = rig.Input(rows, kHeads);
    const Matrix<float> tokens = rig.Output(rows, state.tokens.format.width);
    const Matrix<float> y = rig.Output(rows, kHeads * shape.value_dim);
    Refresh(state.tokens, tokens);
    backend.PrepareDelta(inputs, step.rows, tokens);
    backend.DeltaRule(state, step, y);
    backend.PrepareSeveral(
        {}, {},
        {std::array{inputs.queries.inputs, inputs.keys.inputs, inputs.values.inputs, state.tokens},
         step.rows});
    std::ranges::copy(Joined(rig, y), std::back_inserter(all));
  };
  run(StepOfRuns(backend, {{1, 0, 22}, {0, 0, 2}}));
  run(StepOfRuns(backend, {{0, 2, 3}, {1, 20, 21}}));
  const SequenceRows halved = StepOfRuns(backend, {{0, 3, 9}, {1, 21, 23}});
  run({halved.rows.First(4), 0, halved.offsets});
  run({halved.rows.Slice(4, 4), 4, halved.offsets});
  return all;
}

Floats RunStreams(Rig& rig) {
  constexpr int64_t kWidth = 150;
  Backend& backend = rig.backend;
  const Matrix<float> residual = rig.Input(3, 4 * kWidth);
  backend.AddToStreams(residual, rig.Input(3, kWidth), rig.Input(3, 4));
  ShortConv conv{WindowOfFloats(backend, residual.cols, 9), rig.Vector(4 * residual.cols), 4, 3};
  Refresh(conv.inputs, rig.Input(11, residual.cols));
  backend.AddConvolved(conv, StepOfRuns(backend, {{0, 0, 10}, {1, 0, 1}}).rows, 8, residual);
  const Matrix<float> normed = rig.Input(3, 5 * kWidth);
  backend.NormStreams(residual, kWidth, rig.Vector(3 * kWidth), 0.1F, normed, kWidth);
  const Matrix<float> narrow = rig.Output(3, 4 * kWidth);
  backend.TakeColumns(normed, 0.5F, narrow);

  const TypedOutput y = rig.Typed(rig.Output(12, kWidth));
  backend.MixStreams(narrow, rig.Input(3, narrow.cols), y.Slice(0, 3));
  backend.GateRows(rig.Input(3, kWidth), {normed, true, rig.Vector(kWidth), 0.1F}, y.Slice(3, 3));
  for (const bool starts : {false, true}) {
    backend.MixDepths(
        residual, rig.Input(3, kWidth),
        {starts ? 3 : 2, starts, rig.Vector(kWidth), rig.Vector(kWidth), rig.Vector(kWidth), 0.1F},
        y.Slice(starts ? 9 : 6, 3));
  }
  return Joined(rig, residual, rig.Widened(y));
}

Floats FollowAndKeep(Rig& rig) {
  Backend& backend = rig.backend;
  const DeviceSpan<const TokenRow> rows = StepOfRuns(backend, {{1, 4, 6}, {0, 7, 10}}).rows;
  const DeviceSpan<TokenRow> following = backend.Allocate<TokenRow>(rows.size);
  backend.FollowRows(
      rows,
      {backend.Store<int32_t>(std::vector{11, ~0, ~1, ~2, ~3}),
       backend.Store<ScoredToken>(std::vector<ScoredToken>{{12}, {13}, {14}, {kRejected}})},
      following);
  const Matrix<float> kept = rig.Input(2, 40);
  backend.KeepLastRows(rig.Typed(rig.WholeNumbers(5, 40)), following,
                       backend.Store<int32_t>(std::vector{9, 6}), kept);
  return Joined(rig, kept, Matrix<int32_t>{&following.data->slot, rows.size, 3});
}

}  // namespace ringlet::kernels
