// The checks of single operations.
#include "core/tiles.h"
#include "tests/kernels/pytorch/torch_case.h"

namespace ringlet::kernels {
namespace {

void CheckResolveRows(TorchCase& c) {
  const DeviceSpan<TokenRow> rows = c.Span<TokenRow>("rows");
  const Sequences sequences{
      c.Span<int32_t>("last_tokens"), c.Span<int32_t>("lengths"), {}, c.Rows<int32_t>("drafts")};
  c.backend.ResolveRows(rows, sequences);
  c.ExpectSame("resolved", c.Fetch(rows));
}

void CheckBf16(TorchCase& c) {
  const DeviceSpan<float> x = c.Span("x");
  const DeviceSpan<uint16_t> narrow = c.backend.Allocate<uint16_t>(x.size);
  c.backend.NarrowToBf16(x, narrow.data);
  c.ExpectSame("narrow", c.Fetch(narrow));
  c.backend.WidenBf16(narrow.data, x);
  c.ExpectSame("y", c.Fetch(x));
}

void CheckRopeCosSin(TorchCase& c) {
  const Matrix<float> cos_sin = c.OutputFor("cos_sin");
  c.backend.RopeCosSin(c.Span<TokenRow>("rows"), c.Span("frequencies"), c.Float("scale"), cos_sin);
  c.ExpectNear("cos_sin", cos_sin);
}

void CheckSumSquares(TorchCase& c) {
  const Matrix<float> squares = c.Rows("before");
  c.backend.SumSquares(c.Rows("x"), c.Int("head_dim"), c.Int("first_head"), squares,
                       c.Int("first_column"));
  c.ExpectNear("squares", squares);
}

void CheckNormAcrossHeads(TorchCase& c) {
  const Matrix<float> x = c.Rows("x");
  c.backend.NormAcrossHeads(x, c.Int("head_dim"), c.Rows("squares"), c.Int("first_column"),
                            c.Int("heads"), c.Span("weight"), c.Float("epsilon"));
  c.ExpectNear("y", x);
}

void CheckWidenSums(TorchCase& c) {
  const Matrix<float> y = c.OutputFor("y");
  c.backend.WidenSums(c.Rows<int64_t>("sums"), y);
  Floats got = c.Fetch(y.Flat());
  std::ranges::replace_if(got, [](float value) { return std::isnan(value); }, kNan);
  c.ExpectSame("y", got);
}

void CheckGatherRows(TorchCase& c) {
  std::vector<LogitRequest> requests;
  for (const int32_t row : c.Host<int32_t>("chosen")) requests.push_back({.row = row});
  const Matrix<float> y = c.OutputFor("y");
  c.backend.GatherRows(c.Rows("x"), c.backend.Store<LogitRequest>(requests), y);
  c.ExpectSame("y", c.Fetch(y.Flat()));
}

void CheckPrepareRows(TorchCase& c) {
  const Matrix<float> x = c.Rows("x");
  const RowRecipe recipe{
      .head_dim = c.Int("head_dim"),
      .normed = c.Int("normed"),
      .norm = c.Host<float>("norm").empty() ? DeviceSpan<float>{} : c.Span("norm"),
      .epsilon = c.Float("epsilon"),
      .frequencies = c.Span("frequencies"),
      .rope_scale = c.Float("rope_scale"),
      .position_offset = static_cast<int32_t>(c.Int("position_offset")),
      .inverse_rope = c.Int("inverse_rope") != 0,
      .hadamard = c.Int("hadamard") != 0,
      .rounding = c.Format("rounding")};
  c.backend.PrepareRows(x, recipe, c.Span<TokenRow>("rows"));
  c.ExpectNear("y", x);
}

void CheckQuantizeRows(TorchCase& c) {
  const Matrix<float> x = c.Rows("x");
  const quant::RowFormat format = c.Format("format");
  const DeviceSpan<std::byte> packed = c.backend.Allocate<std::byte>(x.rows * format.bytes());
  c.backend.QuantizeRows(x, format, packed.data);
  c.ExpectSame("packed", c.Fetch(packed));
}

void CheckDequantizeRows(TorchCase& c) {
  const Matrix<float> y = c.OutputFor("y");
  c.backend.DequantizeRows(c.Span<std::byte>("packed").data, c.Format("format"), y);
  c.ExpectSame("y", c.Fetch(y.Flat()));
}

std::byte* BytesAt(float* values) { return reinterpret_cast<std::byte*>(values); }

void CheckWriteWindow(TorchCase& c) {
  const DeviceSpan<float> windows = c.Span("before");
  const Matrix<float> fresh = c.Rows("fresh");
  c.backend.WriteWindow({{fresh.cols}, c.Int("kept"), BytesAt(windows.data), BytesAt(fresh.data)},
                        c.Span<TokenRow>("rows"));
  c.ExpectSame("after", c.Fetch(windows));
}

void CheckCompressKv(TorchCase& c) {
  const DeviceSpan<TokenRow> all = c.Span<TokenRow>("rows");
  const Matrix<float> values = c.Rows("values");
  const Matrix<float> gates = c.Rows("gates");
  const Matrix<float> y = c.OutputFor("y");
  const int64_t ratio = c.Int("ratio");
  const auto window = [&] {
    const quant::RowFormat format{values.cols};
    const int64_t kept = 2 * ratio;
    return SlidingWindow{format, kept, c.backend.AllocateBytes(2 * kept * format.bytes())};
  };
  CompressorState state{window(), window(), c.Span("bias"), ratio, c.Int("overlap") != 0};
  for (int64_t first = 0; const int32_t count : c.Host<int32_t>("steps")) {
    const DeviceSpan<TokenRow> rows = all.Slice(first, count);
    state.values.fresh = BytesAt(values.Row(first));
    state.gates.fresh = BytesAt(gates.Row(first));
    c.backend.CompressKv(state, rows, RowsOf(y, first, count));
    c.backend.WriteWindow(state.values, rows);
    c.backend.WriteWindow(state.gates, rows);
    first += count;
  }
  c.ExpectNear("y", y);
}

void CheckWriteCompressedKv(TorchCase& c) {
  const Matrix<int32_t> pages = c.Rows<int32_t>("pages");
  const quant::RowFormat format = c.Format("format");
  const DeviceSpan<std::byte> cache = c.backend.Allocate<std::byte>(
      pages.Flat().size * CompressedRowsPerPage(c.Int("ratio")) * format.bytes());
  c.backend.WriteCompressedKv(c.Rows("x"), c.Span<TokenRow>("rows"), pages,
                              {format, c.Int("ratio"), cache.data});
  c.ExpectSame("cache", c.Fetch(cache));
}

void CheckExpandSelection(TorchCase& c) {
  const DeviceSpan<TokenRow> rows = c.Span<TokenRow>("rows");
  const auto selection = [&](const std::string& field) {
    std::vector<ScoredIndex> places;
    for (const int32_t id : c.Host<int32_t>(field)) places.push_back({.id = id});
    return Shaped(c.backend.Store<ScoredIndex>(places), rows.size, std::ssize(places) / rows.size);
  };
  const Matrix<ScoredIndex> tokens = selection("tokens");
  c.backend.Zero(tokens.Flat());
  c.backend.ExpandSelection(selection("pools"), c.Int("pool_tokens"), rows, tokens);
  std::vector<int32_t> ids;
  for (const ScoredIndex& token : c.Fetch(tokens.Flat())) ids.push_back(token.id);
  c.ExpectSame("tokens", ids);
}

void CheckHcCoefficients(TorchCase& c) {
  const Matrix<float> coefficients = c.OutputFor("coefficients");
  c.backend.HcCoefficients(c.Rows("residual"),
                           {c.Int("hc_mult"), c.Span("function"), c.Span("base"), c.Span("scale"),
                            c.Int("iterations"), c.Float("epsilon"), c.Float("norm_epsilon")},
                           coefficients);
  c.ExpectNear("coefficients", coefficients);
}

void CheckHcPre(TorchCase& c) {
  const Matrix<float> y = c.OutputFor("y");
  c.backend.HcPre(c.Rows("residual"), c.Rows("coefficients"), c.Span("norm"), c.Float("epsilon"),
                  y);
  c.ExpectNear("y", y);
}

void CheckHcPost(TorchCase& c) {
  const Matrix<float> residual = c.Rows("residual");
  c.backend.HcPost(residual, c.Rows("update"), c.Rows("coefficients"));
  c.ExpectNear("y", residual);
}

void CheckHcMean(TorchCase& c) {
  const Matrix<float> y = c.Rows("before");
  c.backend.HcMean(c.Rows("residual"), c.Int("hidden"), y, c.Int("first_column"));
  c.ExpectNear("y", y);
}

void CheckEngramGate(TorchCase& c) {
  const Matrix<float> residual = c.Rows("residual");
  c.backend.EngramGate(residual, c.Rows("memory"), c.Span("query_weight"), c.Span("key_weight"),
                       c.Float("epsilon"));
  c.ExpectNear("y", residual);
}

void CheckRoute(TorchCase& c) {
  const Router router{.score = static_cast<Router::Score>(c.Int("score")),
                      .top_k = c.Int("top_k"),
                      .normalise = c.Int("normalise") != 0,
                      .scale = c.Float("scale"),
                      .groups = c.Int("groups"),
                      .kept_groups = c.Int("kept_groups"),
                      .shared_expert = c.Int("shared_expert") != 0};
  const Matrix<float> logits = c.Rows("logits");
  Routing routing = Rig{c.backend}.RoutingFor(logits.cols + c.Int("shared_expert"),
                                              logits.rows * router.experts_per_token());
  routing.totals = c.backend.Allocate<int64_t>(logits.cols);
  c.backend.Route(router,
                  {logits, c.Span("bias"), c.Span<int32_t>("table"), c.Span<TokenRow>("rows")},
                  routing, c.backend.Allocate<uint64_t>(1));
  std::vector<int32_t> experts;
  std::vector<int32_t> rows;
  Floats weights;
  for (const Routing::Assignment& assignment : c.Fetch(routing.assignments)) {
    experts.push_back(assignment.expert);
    rows.push_back(assignment.row);
    weights.push_back(assignment.weight);
  }
  c.ExpectSame("experts", experts);
  c.ExpectSame("assigned_rows", rows);
  c.ExpectNear("weights", weights, c.Host<float>("weights"));
  c.ExpectSame("offsets", c.Fetch(routing.offsets));
  c.ExpectSame("totals", c.Fetch(routing.totals));
}

}  // namespace

TorchChecks AllTorchChecks() {
  TorchChecks checks = {{"ResolveRows", CheckResolveRows},
                        {"RopeCosSin", CheckRopeCosSin},
                        {"SumSquares", CheckSumSquares},
                        {"NormAcrossHeads", CheckNormAcrossHeads},
                        {"WidenSums", CheckWidenSums},
                        {"GatherRows", CheckGatherRows},
                        {"PrepareRows", CheckPrepareRows},
                        {"QuantizeRows", CheckQuantizeRows},
                        {"DequantizeRows", CheckDequantizeRows},
                        {"WriteWindow", CheckWriteWindow},
                        {"CompressKv", CheckCompressKv},
                        {"WriteCompressedKv", CheckWriteCompressedKv},
                        {"HcCoefficients", CheckHcCoefficients},
                        {"HcPre", CheckHcPre},
                        {"HcPost", CheckHcPost},
                        {"HcMean", CheckHcMean},
                        {"EngramGate", CheckEngramGate},
                        {"Route", CheckRoute},
                        {"Bf16", CheckBf16},
                        {"LookUpDrafts", CheckLookUpDrafts},
                        {"KeepConfident", CheckKeepConfident},
                        {"AddressEngram", CheckAddressEngram},
                        {"Sampling", CheckSampling},
                        {"FollowRows", CheckFollowRows},
                        {"KeepLastRows", CheckKeepLastRows},
                        {"ExpandSelection", CheckExpandSelection},
                        {"RunExchange", CheckExchange}};
  checks.merge(StreamChecks());
  return checks;
}

}  // namespace ringlet::kernels
