#include "kernels/check/kernel_checks.h"

#include <array>

#include "core/tiles.h"
#include "kernels/check/random_matrix.h"
#include "kernels/check/rig.h"
#include "kernels/check/state_checks.h"
#include "kernels/reference/reference_backend.h"

namespace ringlet::kernels {
namespace {

// Tolerances. One wrong weight in these small GEMMs exceeds the larger one several times over.
constexpr double kReordered = 1e-4;
constexpr double kRounded = 0.06;

constexpr int64_t kHidden = 160;
constexpr int32_t kLength = 150;  // Three pages.

// One sequence, whose pages are in reverse. A step has its last few tokens.
struct Sequence {
  explicit Sequence(Backend& backend)
      : pages(Shaped(backend.Store<int32_t>(std::vector{2, 1, 0}), 1, 3)) {
    std::vector<TokenRow> rows(kLength);
    for (int32_t i = 0; i < kLength; ++i) rows[i] = {0, i * 7 % 50, i};
    all = backend.Store<TokenRow>(rows);
    step = all.Slice(kLength - 5, 5);
  }

  CompressedKv CompressedKvOf(Backend& backend, const quant::RowFormat& format,
                              Matrix<const float> values) const {
    const CompressedKv compressed{
        format, 2, backend.AllocateBytes(pages.cols * CompressedRowsPerPage(2) * format.bytes())};
    backend.WriteCompressedKv(values, all, pages, compressed);
    return compressed;
  }

  Matrix<int32_t> pages;
  DeviceSpan<TokenRow> all;
  DeviceSpan<TokenRow> step;
};

Floats Linear(Rig& rig, const quant::WeightFormat& format, int64_t rows) {
  // K is large enough for a single row to take the split-K path.
  const RandomMatrix matrix(format, 48, rows == 1 ? 544 : 96, rig.seed);
  const Matrix<float> y = rig.Output(rows, matrix.rows());
  const Matrix<float> floats = rig.Input(rows, matrix.cols());
  const TypedOutput x = rows == 9 ? floats : rig.Typed(floats);
  const DeviceSpan<float> bias = rig.Vector(rows == 9 ? y.Flat().size : y.cols);
  rig.backend.Linear(x, matrix.On(rig.backend), bias, 0.5F, y);
  return Joined(rig, y);
}

Matrix<int64_t> SumsFor(Rig& rig, Matrix<float> y) {
  return Shaped(rig.backend.Store<int64_t>(std::vector<int64_t>(y.rows * (y.cols + 1), 7)), y.rows,
                y.cols + 1);
}

Floats LinearCells(Rig& rig, const quant::WeightFormat& format) {
  const RandomMatrix matrix(format, 48, 288, rig.seed);
  const Matrix<float> y = rig.Output(2, matrix.rows());
  const Matrix<int64_t> sums = SumsFor(rig, y);
  const TypedOutput x = rig.Typed(rig.Input(y.rows, matrix.cols()));
  rig.backend.LinearCells(x, matrix.On(rig.backend), quant::CellOf(format, 64), sums);
  rig.backend.WidenSums(sums, y);
  return Joined(rig, y);
}

Floats GroupedLinear(Rig& rig) {
  const Weight weight = rig.Weights(DType::kBf16, 24, 32);
  const TypedOutput y = rig.Typed(rig.Output(3, 64));
  rig.backend.GroupedLinear(
      rig.Input(3, 80),
      rig.Groups(std::vector<LinearGroup>{{weight, 0, 0, 8}, {weight, 40, 32, 8}}), y);
  return Joined(rig, rig.Widened(y));
}

Floats Experts(Rig& rig, const quant::WeightFormat& format, Glu glu = {10}) {
  constexpr int64_t kRows = 2;
  if (!TakesRoundedInputs(FastestKernelFor(format.encoding))) rig.activation_dtype = DType::kF32;
  std::vector<Expert> table;
  // Only plain values can end within a group.
  for (const int64_t channels : {64, format.encoding == quant::Encoding::kPlain ? 23 : 32, 96}) {
    const auto weights = [&](int64_t rows, int64_t cols) {
      return RandomMatrix(format, rows, cols, ++rig.seed).On(rig.backend);
    };
    table.push_back({weights(channels, 64), weights(channels, 64), weights(64, channels)});
  }
  const ExpertTable experts = rig.Experts(table);
  const Routing routing = rig.RoutingFor(3, 2 * kRows);
  rig.backend.Route({Router::Score::kSoftmax, 2}, {rig.Input(kRows, 3)}, routing,
                    rig.backend.Allocate<uint64_t>(1));
  const TypedOutput hidden = rig.Typed(rig.Output(2 * kRows, 96));
  const Matrix<float> y = rig.Output(kRows, 64);
  rig.backend.ExpertsUp(rig.Typed(rig.Input(kRows, 64)), routing, experts, glu, hidden);
  rig.backend.ExpertsDown(hidden, routing, experts, y);
  const Matrix<float> exact = rig.Output(kRows, 64);
  const Matrix<int64_t> sums = SumsFor(rig, exact);
  rig.backend.ExpertsDownCells(hidden, routing, experts, sums);
  rig.backend.WidenSums(sums, exact);
  return Joined(rig, y, exact);
}

Floats Route(Rig& rig) {
  using Score = Router::Score;
  const Sequence sequence(rig.backend);
  std::vector<int32_t> by_token(50 * 3);
  for (size_t i = 0; i < by_token.size(); ++i) by_token[i] = static_cast<int32_t>(i * 11 % 40);
  const DeviceSpan<int32_t> table = rig.backend.Store<int32_t>(by_token);
  Floats all;
  for (const Router& router :
       {Router{Score::kSoftmax, 3, false}, Router{Score::kSigmoid, 3, true, 2.5F, 4, 2, true},
        Router{Score::kSqrtSoftplus, 3}}) {
    const Routing routing = rig.RoutingFor(41, 5 * router.experts_per_token());
    const Matrix<float> logits = rig.Input(5, 40);
    rig.backend.Route(
        router,
        {logits, rig.Vector(40), table.First(router.score == Score::kSqrtSoftplus ? table.size : 0),
         sequence.step, rig.Vector(5)},
        routing, rig.backend.Allocate<uint64_t>(1));
    for (const Routing::Assignment& assignment : rig.Fetch(routing.assignments))
      all.insert(all.end(), {static_cast<float>(assignment.expert),
                             static_cast<float>(assignment.row), 40 * assignment.weight});
  }
  return all;
}

Floats EmbedAndNorm(Rig& rig) {
  Backend& backend = rig.backend;
  const Sequence sequence(backend);
  const Matrix<float> residual = rig.Input(5, kHidden);
  const Matrix<float> update = rig.Output(5, kHidden);
  const Matrix<float> y = rig.Output(5, kHidden);
  const DeviceSpan<float> norm = rig.Vector(kHidden);
  for (const NamedFormat& named : std::span(kTypicalFormats).first(2)) {
    backend.Embed(RandomMatrix(named.format, 20, kHidden, 1).On(backend), {20, 40}, sequence.step,
                  update);
    backend.AddAndNorm(residual, update, norm, 0.5F, norm, 1e-6F, y);
  }
  return Joined(rig, residual, y);
}

// Each kernel that makes a sublayer's input, and the one that picks rows of it for the LM head.
Floats TypedNorms(Rig& rig) {
  Backend& backend = rig.backend;
  const DeviceSpan<float> norm = rig.Vector(kHidden);
  const TypedOutput y = rig.Typed(rig.Output(6, kHidden));
  const Matrix<float> plain = rig.Input(2, kHidden);
  const Matrix<float> copies = rig.Input(2, 4 * kHidden);
  const Matrix<float> coefficients = rig.Input(2, 24);
  backend.SumAndNorm(plain, {rig.Input(2, kHidden)}, {}, 1, norm, 1e-6F, y.Slice(0, 2));
  backend.HcPre(copies, coefficients, norm, 1e-6F, y.Slice(2, 2));
  backend.SumAndMix(copies, {rig.Input(2, kHidden)}, coefficients, norm, 1e-6F, y.Slice(4, 2));
  const Matrix<float> picked = rig.Output(2, kHidden);
  backend.GatherRows(
      y, backend.Store<LogitRequest>(std::vector<LogitRequest>{{.row = 5}, {.row = 1}}), picked);
  return Joined(rig, rig.Widened(y), picked);
}

Floats NormAndRopeHeads(Rig& rig) {
  Backend& backend = rig.backend;
  const Matrix<float> x = rig.Input(5, 3 * 64);
  const Matrix<float> squares = rig.Output(5, 3);
  const Matrix<float> cos_sin = rig.Output(5, 32);
  backend.SumSquares(x, 64, 0, squares, 0);
  backend.NormAcrossHeads(x, 64, squares, 0, 3, rig.Vector(x.cols), 1e-6F);
  backend.RopeCosSin(Sequence(backend).step, rig.Vector(16), 1, cos_sin);
  backend.NormAndRope(x, 64, rig.Vector(64), 0.1F, cos_sin);
  return Joined(rig, x);
}

// Pools of four tokens: the rows of a step of five have every length of tail.
Matrix<ScoredIndex> SelectPools(Backend& backend, const Sequence& sequence) {
  std::vector<ScoredIndex> pools(5 * 9);
  for (int32_t i = 0; i < 5 * 9; ++i)
    pools[i].id = i % 9 < 4 + i / 9 ? i % 9 * 4 + i / 9 % 3 : ScoredIndex::kNone;
  const Matrix<ScoredIndex> tokens = Shaped(backend.Allocate<ScoredIndex>(5 * 39), 5, 39);
  backend.ExpandSelection(Shaped(backend.Store<ScoredIndex>(pools), 5, 9), 4, sequence.step,
                          tokens);
  return tokens;
}

Floats PagedAttention(Rig& rig, const quant::RowFormat& format, bool selects) {
  Backend& backend = rig.backend;
  const Sequence sequence(backend);
  KvCache cache = backend.AllocateCache(format, 3, 2);
  if (selects) cache.selection = SelectPools(backend, sequence);
  const Matrix<float> keys = rig.Input(kLength, 64);
  backend.WriteKvCache(keys, rig.Input(kLength, 64), sequence.all, sequence.pages, cache);
  const Matrix<float> y = rig.Output(5, 3 * 32);
  const Qkv qkv{rig.Input(5, y.cols), rig.Input(5, 64), rig.Input(5, 64), rig.Vector(32), {}, 0.1F};
  backend.RopeAndWriteKvCache(qkv, rig.Input(5, 16), sequence.step, sequence.pages, cache);
  backend.PagedAttention(qkv.queries, {{1, 4}, {0, 2}, 2}, 1, sequence.step, sequence.pages, cache,
                         y);
  return Joined(rig, y);
}

SlidingWindow Recent(Rig& rig, const Sequence& sequence, const quant::RowFormat& format,
                     int64_t kept) {
  Backend& backend = rig.backend;
  SlidingWindow recent{format, kept, backend.AllocateBytes(kept * format.bytes()),
                       backend.AllocateBytes(kLength * format.bytes())};
  backend.QuantizeRows(rig.Input(kLength, format.width), format, recent.fresh);
  backend.WriteWindow(recent, sequence.all.First(kLength - 5));
  recent.fresh += (kLength - 5) * format.bytes();
  return recent;
}

Floats PrepareAndPool(Rig& rig) {
  Backend& backend = rig.backend;
  const Sequence sequence(backend);
  const Matrix<float> y = rig.Output(5, 64);
  backend.CompressKv({Recent(rig, sequence, {128}, 20), Recent(rig, sequence, {128}, 20),
                      rig.Vector(2 * 128), 2, true},
                     sequence.step, y);
  backend.PrepareRows(y, {32, 32, rig.Vector(32), 1e-6F, rig.Vector(4), 1, -1, true, true},
                      sequence.step);
  return Joined(rig, y);
}

Floats PoolIndexKeys(Rig& rig) {
  const Sequence sequence(rig.backend);
  const Matrix<float> y = rig.Output(5, 64);
  rig.backend.CompressKv({.values = Recent(rig, sequence, {64}, 20), .ratio = 2}, sequence.step, y);
  for (const auto pairs : {RowRecipe::Pairs::kFirstAdjacent, RowRecipe::Pairs::kFirstHalves}) {
    RowRecipe recipe{32, 32, rig.Vector(32), 0.1F, rig.Vector(5)};
    recipe.pairs = pairs;
    recipe.norm_bias = rig.Vector(32);
    rig.backend.PrepareRows(y, recipe, sequence.step);
  }
  return Joined(rig, y);
}

// From slot 1 through two pages to slot 0.
Floats CopySnapshot(Rig& rig) {
  Backend& backend = rig.backend;
  const Matrix<float> slots = rig.Input(2, 100);
  const Matrix<float> pages = rig.Input(3, 80);
  const auto bytes = [](float* values) { return reinterpret_cast<std::byte*>(values); };
  const DeviceSpan<SnapshotPiece> pieces = backend.Store<SnapshotPiece>(
      std::vector<SnapshotPiece>{{bytes(slots.data), 400, bytes(pages.data + 10), 320, 0, 280},
                                 {bytes(slots.data + 70), 400, bytes(pages.data), 320, 1, 100}});
  const DeviceSpan<int32_t> chosen = backend.Store<int32_t>(std::vector{2, 0});
  backend.CopySnapshot(pieces, {1, chosen, /*restore=*/false, chosen.data, 2});
  backend.CopySnapshot(pieces, {0, chosen, /*restore=*/false, chosen.data, 3});  // It is not due.
  backend.CopySnapshot(pieces, {0, chosen, /*restore=*/true});
  return Joined(rig, slots, pages);
}

Floats RoundRows(Rig& rig) {
  using Code = quant::RowFormat::Code;
  const Sequence sequence(rig.backend);
  Floats all;
  for (const Code code : {Code::kE4m3, Code::kE2m1, Code::kFineE2m1}) {
    const quant::RowFormat format{64, DType::kBf16, 48, code, 16};
    const Matrix<float> x = rig.Input(5, 128);
    rig.backend.PrepareRows(x, {.head_dim = 64, .rounding = format}, sequence.step);
    const Matrix<float> y = rig.Output(5, 64);
    rig.backend.DequantizeRows(Recent(rig, sequence, format, 1).fresh, format, y);
    std::ranges::copy(Joined(rig, x, y), std::back_inserter(all));
  }
  return all;
}

Floats MlaAttention(Rig& rig, int64_t block) {
  const Sequence sequence(rig.backend);
  const SlidingWindow recent = Recent(rig, sequence, {96, DType::kBf16, 64}, 40);
  const CompressedKv compressed = sequence.CompressedKvOf(
      rig.backend, {96, DType::kBf16, 96, quant::RowFormat::Code::kFineE2m1, 16},
      rig.Input(kLength, 96));
  const Matrix<float> y = rig.Output(5, 3 * 64);
  const Matrix<float> queries = rig.Input(5, 3 * 96);
  const MlaKv kv{96, 64, 32, recent, compressed, {}, block};
  const DeviceSpan<float> sinks = rig.Vector(3);
  rig.backend.MlaAttention(queries, kv, sinks, 0.5F, sequence.step, sequence.pages, y);
  const Matrix<float> fused = rig.Output(5, y.cols);
  rig.backend.AttendAndPrepare({queries, kv, sinks, 0.5F, sequence.step, sequence.pages, fused},
                               {.head_dim = 64, .frequencies = rig.Vector(4), .inverse_rope = true},
                               /*keeps=*/true);
  return Joined(rig, y, fused);
}

Floats IndexerTopK(Rig& rig) {
  Backend& backend = rig.backend;
  const Sequence sequence(backend);
  const CompressedKv keys = sequence.CompressedKvOf(backend, {32}, rig.WholeNumbers(kLength, 32));
  const Matrix<ScoredIndex> pool = Shaped(backend.Allocate<ScoredIndex>(5 * 4), 5, 4);
  const Matrix<ScoredIndex> selection = Shaped(backend.Allocate<ScoredIndex>(5 * 9), 5, 9);
  Floats ids;
  for (const PoolUse use : {PoolUse::kMakes, PoolUse::kUses}) {
    backend.IndexerTopK({rig.WholeNumbers(5, 20 * 32), rig.WholeNumbers(5, 20), keys, use, pool, 4},
                        sequence.step, sequence.pages, selection);
    for (const ScoredIndex& selected : rig.Fetch(selection.Flat()))
      ids.push_back(static_cast<float>(selected.id));
  }
  return ids;
}

Floats HyperConnections(Rig& rig) {
  Backend& backend = rig.backend;
  const Matrix<float> residual = rig.Input(2, 4 * kHidden);
  const DeviceSpan<float> gate = rig.Vector(residual.cols);
  const Matrix<float> coefficients = rig.Output(2, 24);
  const Matrix<float> y = rig.Output(2, kHidden);
  backend.EngramGate(residual, rig.Input(2, 5 * kHidden), gate, gate, 1e-6F);
  backend.HcCoefficients(residual,
                         {4, rig.Vector(24 * residual.cols), rig.Vector(24),
                          backend.Store<float>(Floats{0.1F, 0.05F, 0.02F}), 20, 1e-6F, 1e-6F},
                         coefficients);
  backend.HcPost(residual, rig.Input(2, kHidden), coefficients);
  backend.HcPre(residual, coefficients, {}, 0, y);
  const Matrix<float> mixed = rig.Output(2, kHidden);
  backend.HcPre(residual, coefficients, gate.First(kHidden), 1e-6F, mixed);
  const Matrix<float> fused = rig.Output(2, kHidden);
  backend.SumAndMix(residual, {rig.Input(2, kHidden)}, coefficients, gate.First(kHidden), 1e-6F,
                    fused);
  const Matrix<float> means = rig.Input(2, 2 * kHidden);
  backend.HcMean(residual, kHidden, means, kHidden);
  return Joined(rig, residual, y, mixed, fused, means);
}

Floats Sample(Rig& rig) {
  Backend& backend = rig.backend;
  const DeviceSpan<LogitRequest> requests = backend.Store<LogitRequest>(std::vector<LogitRequest>{
      {0, 17, {}, 3},
      {.row = 2, .sampling = {.temperature = 0}, .mask = 0},
      {1, LogitRequest::kSample, {0.2F, 30, 0.8F, 0.01F, 9, 1.5F, 0.25F, 0.125F}}});
  const DeviceSpan<TokenRow> rows = backend.Store<TokenRow>(
      std::vector<TokenRow>{{0, 1, 0}, {1, 2, 5}, {2, TokenRow::kContinue, TokenRow::Ahead(0)}});
  const Sequences sequences{backend.Store<int32_t>(std::vector{4, 5, 6}),
                            backend.Store<int32_t>(std::vector{7, 8, 9})};
  const Matrix<float> logits = rig.Output(3, 300);
  const Matrix<Candidate> candidates = Shaped(backend.Allocate<Candidate>(3), 3, 1);
  const DeviceSpan<Cutoff> cutoffs = backend.Allocate<Cutoff>(3);
  const Matrix<int64_t> bins =
      Shaped(backend.Allocate<int64_t>(3 * Cutoff::kBins), 3, Cutoff::kBins);
  const DeviceSpan<ScoredToken> chosen = backend.Allocate<ScoredToken>(3);
  const DeviceSpan<uint64_t> digest = backend.Allocate<uint64_t>(1);
  const DeviceSpan<ScoredToken> top_tokens = backend.Allocate<ScoredToken>(3 * kMaxTopLogprobs);
  std::vector<PenaltyState> penalties(3 * logits.cols);
  for (size_t i = 0; i < penalties.size(); ++i)
    penalties[i] = {i % 5 * 0.25F, static_cast<uint16_t>(i % 3)};
  const LogitShard shard{logits,
                         {0, logits.cols},
                         requests,
                         rows,
                         Shaped(backend.Store<PenaltyState>(penalties), 3, logits.cols),
                         Shaped(backend.Store<uint32_t>(std::vector(10, 0x01000210U)), 1, 10)};

  backend.GatherRows(rig.Input(3, logits.cols), requests, logits);
  backend.ResolveRows(rows, sequences);
  backend.ProposeTokens(shard, {}, Rank{0}, candidates);
  backend.BeginCutoffs(candidates, cutoffs);
  for (int round = 0; round < 2 * Cutoff::kRounds; ++round) {
    const auto filter = round < Cutoff::kRounds ? Cutoff::Filter::kTopK : Cutoff::Filter::kTopP;
    backend.CountBins(shard, cutoffs, filter, round % Cutoff::kRounds, bins);
    backend.NarrowCutoffs(bins, requests, filter, round % Cutoff::kRounds, cutoffs);
  }
  const Matrix<Shortlist> lists = Shaped(backend.Allocate<Shortlist>(3), 3, 1);
  const DeviceSpan<Cutoff> by_lists = backend.Allocate<Cutoff>(3);
  backend.ListLogits(shard, Rank{0}, lists);
  backend.CutOffLists(lists, requests, by_lists);
  backend.ProposeTokens(shard, cutoffs, Rank{0}, candidates);
  backend.ChooseTokens(shard, candidates, sequences, chosen, digest);
  backend.TopLogprobs(shard, candidates, Shaped(top_tokens, 3, kMaxTopLogprobs));

  Floats all = Joined(rig, Shaped(sequences.last_tokens, 1, 3), Shaped(sequences.lengths, 1, 3));
  for (const ScoredToken& token : rig.Fetch(chosen)) all.push_back(10 * token.logprob);
  for (const ScoredToken& token : rig.Fetch(top_tokens.First(3))) all.push_back(10 * token.logprob);
  for (const DeviceSpan<Cutoff> found : {cutoffs, by_lists})
    all.push_back(static_cast<float>(rig.Fetch(found).back().floor % 251));
  all.push_back(static_cast<float>(rig.Fetch(digest)[0] % 251));
  return all;
}

Floats Linears(Rig& rig) {
  const TypedOutput x = rig.Typed(rig.Input(3, 544));
  const std::array jobs = {
      LinearJob{x, rig.Weights(DType::kBf16, 144, 544), {}, 1, rig.Output(3, 144)}, LinearJob{},
      LinearJob{rig.Typed(rig.Input(3, 64)),
                RandomMatrix(kTypicalFormats[1].format, 32, 64, 1).On(rig.backend), rig.Vector(32),
                0.5F, rig.Output(3, 32)}};
  rig.backend.Linears(jobs);
  return Joined(rig, jobs[0].y, jobs[2].y);
}

Floats PrepareSeveral(Rig& rig) {
  Backend& backend = rig.backend;
  const Sequence sequence(backend);
  const CompressorState state{
      Recent(rig, sequence, {64}, 20), Recent(rig, sequence, {64}, 20), {}, 2};
  const SlidingWindow window = Recent(rig, sequence, {64}, 20);
  const CompressedKv cache = sequence.CompressedKvOf(backend, {32}, rig.Input(kLength, 32));
  const RowRecipe rope{32, 32, rig.Vector(32), 1e-6F, rig.Vector(4)};
  const std::array jobs = {RowJob{&state, rig.Output(5, 64), {64, 64, {}, 1e-6F}, sequence.step},
                           RowJob{nullptr, rig.Input(4, 96), rope, sequence.step},
                           RowJob{nullptr, rig.Input(5, 64), {64}, sequence.step, &window},
                           RowJob{nullptr, rig.Input(5, 32), rope, sequence.step, nullptr, &cache}};
  backend.PrepareSeveral(jobs, sequence.pages, {});
  backend.PrepareSeveral({}, sequence.pages, {{&window, 1}, sequence.step});
  const auto floats = [](std::byte* bytes, int64_t count) {
    return Matrix<float>{reinterpret_cast<float*>(bytes), 1, count};
  };
  return Joined(rig, jobs[0].x, jobs[1].x, floats(window.windows, 20 * 64),
                floats(cache.data, 3 * CompressedRowsPerPage(2) * 32));
}

Floats NarrowAndWiden(Rig& rig) {
  const Matrix<float> x = rig.Input(1, 300);
  const DeviceSpan<uint16_t> narrow = rig.backend.Allocate<uint16_t>(x.cols);
  rig.backend.NarrowToBf16(x.Flat(), narrow.data);
  rig.backend.WidenBf16(narrow.data, x.Flat());
  return Joined(rig, x);
}

Floats Drafts(Rig& rig) {
  Backend& backend = rig.backend;
  const Sequence sequence(backend);
  const Sequences sequences{backend.Store<int32_t>(std::vector{kLength * 7 % 50}),
                            backend.Store<int32_t>(std::vector{kLength}), sequence.pages,
                            Shaped(backend.Allocate<int32_t>(4), 1, 4)};
  const NgramLookup lookup{Shaped(backend.Allocate<int32_t>(3 * kPageTokens), 3, kPageTokens), 2,
                           4};
  const DeviceSpan<int32_t> slots = backend.Allocate<int32_t>(1);
  backend.RecordTokens(lookup, sequence.all, sequence.pages);
  backend.LookUpDrafts(lookup, slots, sequences);
  Floats all = Joined(rig, sequences.drafts);
  const Matrix<float> confidences = rig.Output(1, 3);
  backend.KeepConfident(
      {slots, backend.Store<ScoredToken>(std::vector<ScoredToken>{{5}, {6}, {7}}), rig.Input(3, 40),
       rig.Input(3, 8), rig.Vector(48), backend.Store<float>(Floats{0.1F}).data},
      confidences.Flat(), sequences);
  std::ranges::copy(Joined(rig, sequences.drafts, confidences), std::back_inserter(all));
  return all;
}

Floats AddressEngram(Rig& rig) {
  Backend& backend = rig.backend;
  const Sequence sequence(backend);
  std::vector<int32_t> token_map(50);
  for (int32_t token = 0; token < 50; ++token) token_map[token] = token / 2;
  const EngramHash hash{
      backend.Store<int32_t>(token_map), 2,
      backend.Store<int64_t>(std::vector<int64_t>{76632096046245, 4839876093313, 35959672319349}),
      backend.Store<SubTable>(std::vector<SubTable>{{101, 103, 2}, {204, 107, 3}}),
      Shaped(backend.Allocate<int32_t>(20), 1, 20)};
  const Matrix<int64_t> addresses = Shaped(backend.Allocate<int64_t>(2 * kLength), kLength, 2);
  const Matrix<int64_t> count = Shaped(backend.Allocate<int64_t>(1), 1, 1);
  backend.AddressEngram(hash, sequence.all.First(kLength - 5), addresses.data, count.data);
  backend.AddressEngram(hash, sequence.step, addresses.Row(kLength - 5), count.data);
  return Joined(rig, addresses, count);
}

double ErrorOf(const Floats& got, const Floats& expected) {
  double largest = 0;
  double squares = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    largest = std::max<double>(largest,
                               std::isfinite(got[i]) ? std::fabs(got[i] - expected[i]) : INFINITY);
    squares += double{expected[i]} * expected[i];
  }
  return largest / std::sqrt(squares / static_cast<double>(expected.size()));
}

}  // namespace

std::vector<KernelCheck> CheckKernels(Backend& backend, Activations activations) {
  ReferenceBackend reference;
  std::vector<KernelCheck> checks;
  const auto check = [&](std::string name, double allowed,
                         const std::function<Floats(Rig&)>& operation) {
    Rig ours{backend};
    if (activations == Activations::kMayRound)
      ours.activation_dtype = backend.layout().activation_dtype;
    Rig theirs{reference};
    checks.push_back({std::move(name), ErrorOf(operation(ours), operation(theirs)), allowed});
  };
  const double gemm_tolerance = activations == Activations::kMayRound ? kRounded : kReordered;
  for (const NamedFormat& named : FormatsToCheck()) {
    for (const int64_t rows : {1, 9, 33}) {
      check(fmt::format("{} in a batch of {}", named.name, rows), gemm_tolerance,
            [&](Rig& rig) { return Linear(rig, named.format, rows); });
    }
    check(fmt::format("{} in cells", named.name), gemm_tolerance,
          [&](Rig& rig) { return LinearCells(rig, named.format); });
  }
  for (const NamedFormat& named : std::span(kTypicalFormats).first(kCommonFormats)) {
    check(fmt::format("{} experts", named.name), gemm_tolerance,
          [&](Rig& rig) { return Experts(rig, named.format); });
  }
  for (const DType dtype : {DType::kBf16, DType::kF32}) {
    check(fmt::format("attention over {}", NameOf(dtype)), gemm_tolerance,
          [&](Rig& rig) { return PagedAttention(rig, {32, dtype}, /*selects=*/false); });
  }
  check("attention over FP8", gemm_tolerance,
        [](Rig& rig) { return PagedAttention(rig, quant::Fp8Rows(32, 32), /*selects=*/false); });
  check("attention over a selection", gemm_tolerance,
        [](Rig& rig) { return PagedAttention(rig, {32}, /*selects=*/true); });
  check("SiTU experts", gemm_tolerance,
        [](Rig& rig) { return Experts(rig, {DType::kBf16}, {.gate_cap = 1.5F, .up_cap = 2.5F}); });
  check("block projections", gemm_tolerance, GroupedLinear);
  check("attention over packed rows", gemm_tolerance,
        [](Rig& rig) { return MlaAttention(rig, 1); });
  check("attention within a block", gemm_tolerance, [](Rig& rig) { return MlaAttention(rig, 5); });
  check("routing", kReordered, Route);
  check("embeddings and norms", kReordered, EmbedAndNorm);
  check("typed norms", gemm_tolerance, TypedNorms);
  check("head norms and rotation", kReordered, NormAndRopeHeads);
  check("compressors", kReordered, PrepareAndPool);
  check("index keys", kReordered, PoolIndexKeys);
  check("the delta rule by head", kReordered,
        [](Rig& rig) { return RunDeltaRule(rig, {20, 41}, 3, 0); });
  check("the delta rule by channel", kReordered,
        [](Rig& rig) { return RunDeltaRule(rig, {128, 32}, 1, -5); });
  check("gates and streams", gemm_tolerance, RunStreams);
  check("MTP's rows", 0, FollowAndKeep);
  check("packing rows", 0, RoundRows);
  check("snapshots", 0, CopySnapshot);
  check("the indexer", 0, IndexerTopK);
  check("hyper-connections and Engram", kReordered, HyperConnections);
  check("sampling", kReordered, Sample);
  check("packed projections", gemm_tolerance, Linears);
  check("fused row operations", kReordered, PrepareSeveral);
  check("BF16 for the links", 0, NarrowAndWiden);
  check("drafts", kReordered, Drafts);
  check("Engram's addresses", 0, AddressEngram);
  return checks;
}

}  // namespace ringlet::kernels
