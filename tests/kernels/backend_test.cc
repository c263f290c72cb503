#include <numeric>
#include <random>
#include <tuple>

#include "core/tiles.h"
#include "kernels/check/kernel_checks.h"
#include "kernels/ops/rules/routing.h"
#include "tests/kernels/agreement.h"

namespace ringlet::kernels {
namespace {

TEST_F(BackendTest, PassesTheChecksOfStartUp) {
  const auto expect_sound = [](Backend& backend, Activations activations) {
    for (const KernelCheck& check : CheckKernels(backend, activations)) {
      EXPECT_TRUE(check.passed()) << check.name << " is off by " << check.error;
    }
  };
  for (const auto& backend : tuned) expect_sound(*backend, Activations::kF32);
  for (const auto& backend : backends.rounding) expect_sound(*backend, Activations::kMayRound);
}

TEST_F(BackendTest, EmbedIsExact) {
  EXPECT_TRUE(rc::check([&] {
    const DType dtype = AnyType();
    const int64_t begin = Between(0, 5);
    const Extent<Vocabulary> tokens{begin, begin + AnySize(50)};
    const int64_t hidden = AnySize(40);
    std::vector<TokenRow> rows(AnySize(40));
    for (TokenRow& row : rows) row.token = static_cast<int32_t>(Between(0, tokens.end + 1));
    AssertAgreement({0, 1}, [&](Rig& rig) {
      const Matrix<float> y = rig.Output(std::ssize(rows), hidden);
      rig.backend.Embed(rig.Weights(dtype, tokens.size(), hidden), tokens,
                        rig.backend.Store<TokenRow>(rows), y);
      return rig.Fetch(y.Flat());
    });
  }));
}

TEST_F(BackendTest, AddAndNorm) {
  EXPECT_TRUE(rc::check([&] {
    const int64_t rows = AnySize(40);
    const int64_t cols = AnySize(100);
    const int64_t biases = OneOf({int64_t{0}, cols});
    // The residual stays within 2.5 and the epsilon keeps the norm's factor within 2. The sum of
    // squares rounds once a column, which its root halves.
    AssertAgreement({cols / 2 + 16, 5}, [&](Rig& rig) {
      const Matrix<float> residual = rig.Input(rows, cols);
      const Matrix<float> update = rig.Input(rows, cols);
      const DeviceSpan<float> bias = rig.Vector(biases);
      const DeviceSpan<float> weight = rig.Vector(cols);
      const Matrix<float> y = rig.Output(rows, cols);
      rig.ForBatches(rows, [&](int64_t first, int64_t count) {
        rig.backend.AddAndNorm(RowsOf(residual, first, count), RowsOf(update, first, count), bias,
                               0.75F, weight, 0.25F, RowsOf(y, first, count));
      });
      Floats both = rig.Fetch(residual.Flat());
      std::ranges::copy(rig.Fetch(y.Flat()), std::back_inserter(both));
      return both;
    });
  }));
}

TEST_F(BackendTest, Linear) {
  const auto check = [&](int64_t rows, int64_t outputs, int64_t depth) {
    const DType dtype = AnyType();
    const int64_t biases = OneOf({int64_t{0}, outputs});
    // Once for each term, then the scale, the bias, and the reference's own rounding.
    AssertAgreement({depth + 3}, [&](Rig& rig) {
      const Matrix<float> x = rig.Input(rows, depth);
      const Weight weight = rig.Weights(dtype, outputs, depth);
      const DeviceSpan<float> bias = rig.Vector(biases);
      const Matrix<float> y = rig.Output(rows, outputs);
      rig.ForBatches(rows, [&](int64_t first, int64_t count) {
        rig.backend.Linear(RowsOf(x, first, count), weight, bias, 0.3F, RowsOf(y, first, count));
      });
      return rig.Fetch(y.Flat());
    });
  };
  EXPECT_TRUE(rc::check("ragged", [&] { check(AnySize(110), AnySize(280), AnySize(40)); }));
  EXPECT_TRUE(rc::check("deep", [&] { check(Between(0, 30), Between(0, 2), AnySize(4500)); }));
}

TEST_F(BackendTest, RopeCosSin) {
  const std::vector<TokenRow> rows = {{.position = 0}, {.position = 3}, {.position = 1 << 20}};
  const Floats frequencies = {1, 0.125F, 0x1p-12F};  // The angles are exact.
  for (const std::unique_ptr<Backend>& backend : tuned) {
    const Rig rig{*backend};
    const Matrix<float> cos_sin = rig.Output(3, 6);
    backend->RopeCosSin(backend->Store<TokenRow>(rows), backend->Store<float>(frequencies), 2,
                        cos_sin);
    const Floats got = rig.Fetch(cos_sin.Flat());
    for (int r = 0; r < 3; ++r) {
      for (int i = 0; i < 3; ++i) {
        const double angle = rows[r].position * double{frequencies[i]};
        EXPECT_NEAR(got[r * 6 + i], 2 * std::cos(angle), 4 * kRounding);
        EXPECT_NEAR(got[r * 6 + 3 + i], 2 * std::sin(angle), 4 * kRounding);
      }
    }
  }
}

TEST_F(BackendTest, NormAndRope) {
  EXPECT_TRUE(rc::check([&] {
    const int64_t rows = AnySize(40);
    const int64_t heads = Between(0, 3);
    const int64_t head_dim = 1 + AnySize(70);
    const int64_t pairs = OneOf({head_dim / 2, Between(0, head_dim / 2)});
    const int64_t norms = OneOf({int64_t{0}, head_dim});
    // As for AddAndNorm; an output is the sum of two products that stay within 2.
    AssertAgreement({head_dim / 2 + 10, 4}, [&](Rig& rig) {
      const Matrix<float> x = rig.Input(rows, heads * head_dim);
      const Matrix<float> cos_sin = rig.Input(rows, 2 * pairs);
      const DeviceSpan<float> norm = rig.Vector(norms);
      rig.ForBatches(rows, [&](int64_t first, int64_t count) {
        rig.backend.NormAndRope(RowsOf(x, first, count), head_dim, norm, 0.25F,
                                RowsOf(cos_sin, first, count));
      });
      return rig.Fetch(x.Flat());
    });
  }));
}

// Some sequences that share a cache, each with earlier tokens and perhaps some new ones.
struct AttentionCase {
  static constexpr int32_t kSlots = 3;
  static constexpr int32_t kPagesEach = 3;
  static constexpr int64_t kLongest = kPagesEach * kPageTokens;
  static constexpr float kScale = 0.6F;

  AttentionCase(int64_t group, int64_t most_heads, int64_t head_dim, int64_t most_new_rows)
      : head_dim(head_dim), pages(kSlots * kPagesEach) {
    const int64_t begin = Between(0, 2 * group);
    const int64_t end = begin + Between(0, most_heads);
    heads = {
        {begin, end}, {begin / group, end > begin ? DivideUp(end, group) : begin / group}, group};
    std::iota(pages.begin(), pages.end(), 0);
    std::shuffle(pages.begin(), pages.end(), std::mt19937(Between(0, 1000)));
    for (int32_t slot = 0; slot < kSlots; ++slot) {
      const int64_t count = Between(0, most_new_rows);
      const int64_t start =
          OneOf({int64_t{0}, kPageTokens - Between(0, count), Between(0, kLongest - count)});
      for (int32_t position = 0; position < kLongest; ++position) {
        every_row.push_back({slot, 0, position});
        if (position < start + count)
          (position < start ? earlier : rows).push_back(every_row.back());
      }
    }
  }

  // A score is within head_dim * kScale and rounds once a channel, and its error counts twice in
  // the softmax. The weighted mean and its divisor each round once a token. Values are within 1.
  Tolerance tolerance() const {
    return {std::llround(2 * kScale * static_cast<float>(head_dim * (head_dim + 4))) +
                2 * kLongest + 16,
            1};
  }

  Floats operator()(Rig& rig) const {
    Backend& backend = rig.backend;
    const int64_t width = heads.kv.size() * head_dim;
    const KvCache cache =
        backend.AllocateCache({head_dim, dtype}, std::ssize(pages), heads.kv.size());
    const Matrix<int32_t> table = Shaped(backend.Store<int32_t>(pages), kSlots, kPagesEach);
    // What the pages' last users left in them.
    const Matrix<float> stale = rig.Output(std::ssize(every_row), width);
    backend.WriteKvCache(stale, stale, backend.Store<TokenRow>(every_row), table, cache);
    const Matrix<float> earlier_keys = rig.Input(std::ssize(earlier), width);
    backend.WriteKvCache(earlier_keys, rig.Input(std::ssize(earlier), width),
                         backend.Store<TokenRow>(earlier), table, cache);

    const DeviceSpan<TokenRow> now = backend.Store<TokenRow>(rows);
    const Matrix<float> queries = rig.Input(now.size, heads.queries.size() * head_dim);
    const Matrix<float> keys = rig.Input(now.size, width);
    const Matrix<float> values = rig.Input(now.size, width);
    const Matrix<float> y = rig.Output(now.size, queries.cols);
    rig.ForBatches(now.size, [&](int64_t first, int64_t count) {
      backend.WriteKvCache(RowsOf(keys, first, count), RowsOf(values, first, count),
                           now.Slice(first, count), table, cache);
      backend.PagedAttention(RowsOf(queries, first, count), heads, kScale, now.Slice(first, count),
                             table, cache, RowsOf(y, first, count));
    });
    return rig.Fetch(y.Flat());
  }

  DType dtype = AnyType();
  int64_t head_dim;
  HeadLayout heads;
  std::vector<int32_t> pages;
  std::vector<TokenRow> every_row;
  std::vector<TokenRow> earlier;
  std::vector<TokenRow> rows;
};

TEST_F(BackendTest, PagedAttention) {
  const auto check = [&](const AttentionCase& shape) { AssertAgreement(shape.tolerance(), shape); };
  EXPECT_TRUE(rc::check("long chunks", [&] { check({Between(1, 3), 4, Between(1, 5), 64}); }));
  EXPECT_TRUE(rc::check("wide heads", [&] { check({Between(2, 4), 2, 1 + AnySize(140), 3}); }));
  EXPECT_TRUE(rc::check("large groups", [&] { check({Between(47, 60), 110, Between(1, 5), 2}); }));
}

TEST_F(BackendTest, RouteAgreesWithASort) {
  EXPECT_TRUE(rc::check([&] {
    const bool normalise = OneOf({false, true});
    const int64_t rows = AnySize(30);
    const int64_t experts = 1 + AnySize(70);
    const int64_t per_row = Between(1, std::min<int64_t>(experts, 9));
    // Quarters tie often, and at this level their plain exponentials would overflow.
    Floats logits = RandomFloats(Between(0, 1000), rows * experts, 8);
    for (float& logit : logits) logit = 100 + std::round(logit) / 4;

    std::vector<std::tuple<int32_t, int32_t, double>> expected;
    uint64_t folded = 0;
    for (int32_t row = 0; row < rows; ++row) {
      const auto odds = [&](int32_t e) { return std::exp(double{logits[row * experts + e]}); };
      std::vector<int32_t> order(experts);
      std::iota(order.begin(), order.end(), 0);
      std::ranges::sort(order, {}, [&](int32_t e) { return std::pair(-odds(e), e); });
      if (normalise) order.resize(per_row);
      double total = 0;
      for (const int32_t e : order) total += odds(e);
      for (const int32_t e : std::span(order).first(per_row)) {
        folded += DigestOfChoice(std::ssize(expected), e);
        expected.emplace_back(e, row, odds(e) / total);
      }
    }
    std::ranges::sort(expected);

    for (const std::unique_ptr<Backend>& backend : tuned) {
      const Rig rig{*backend};
      const Routing routing = rig.RoutingFor(experts, rows * per_row);
      const DeviceSpan<uint64_t> digest = backend->Store<uint64_t>(std::vector<uint64_t>{7});
      backend->Route({Router::Score::kSoftmax, per_row, normalise},
                     {Shaped(backend->Store<float>(logits), rows, experts)}, routing, digest);
      RC_ASSERT(rig.Fetch(digest)[0] == Mix(7, folded));
      const std::vector<Routing::Assignment> assignments = rig.Fetch(routing.assignments);
      std::vector<int32_t> offsets(experts + 1);
      for (size_t p = 0; p < assignments.size(); ++p) {
        const auto [expert, row, weight] = expected[p];
        RC_ASSERT(assignments[p].expert == expert && assignments[p].row == row);
        RC_ASSERT(std::fabs(assignments[p].weight / weight - 1) <= (experts + 4) * kRounding);
        for (int64_t e = expert + 1; e <= experts; ++e) ++offsets[e];
      }
      RC_ASSERT(rig.Fetch(routing.offsets) == offsets);
    }
  }));
}

TEST_F(BackendTest, ScoresOfExtremeLogitsGiveFiniteWeights) {
  Backend& backend = *tuned.front();
  const Rig rig{backend};
  const Routing routing = rig.RoutingFor(3, 4);
  const std::vector<TokenRow> rows = {{.token = 1}, {.token = 0}};
  // The first row is given experts whose scores are zero.
  backend.Route({Router::Score::kSqrtSoftplus, 2},
                {Shaped(backend.Store<float>(Floats{9, -200, -200, 400, 100, 0}), 2, 3),
                 {},
                 backend.Store<int32_t>(std::vector{0, 1, 1, 2}),
                 backend.Store<TokenRow>(rows)},
                routing, backend.Allocate<uint64_t>(1));
  Floats weights;
  for (const Routing::Assignment& assignment : rig.Fetch(routing.assignments))
    weights.push_back(assignment.weight);
  EXPECT_EQ(weights, (Floats{20.0F / 30, 0, 10.0F / 30, 0}));
}

// A rank's uneven share of some experts, routed by logits that ignore Rig::magnitudes.
struct ExpertsCase {
  ExpertsCase() : channels(Between(1, 6)) {
    for (int64_t& count : channels) count = OneOf({int64_t{0}, AnySize(140), AnySize(140)});
    per_row = Between(1, std::min<int64_t>(3, std::ssize(channels)));
    widest = std::ranges::max(channels) + Between(0, 1);
    logits = RandomFloats(Between(0, 1000), rows * std::ssize(channels));
  }

  ExpertTable Experts(Rig& rig) const {
    std::vector<Expert> experts;
    experts.reserve(channels.size());
    for (const int64_t count : channels) {
      experts.push_back({rig.Weights(dtype, count, hidden), rig.Weights(dtype, count, hidden),
                         rig.Weights(dtype, hidden, count)});
    }
    return rig.Experts(experts);
  }

  Routing Route(const Rig& rig, int64_t first, int64_t count) const {
    const int64_t experts = std::ssize(channels);
    const Routing routing = rig.RoutingFor(experts, count * per_row);
    rig.backend.Route(
        {Router::Score::kSoftmax, per_row, false},
        {RowsOf(Shaped(rig.backend.Store<float>(logits), rows, experts), first, count)}, routing,
        rig.backend.Allocate<uint64_t>(1));
    return routing;
  }

  DType dtype = AnyType();
  int64_t rows = OneOf({int64_t{1}, AnySize(60), AnySize(60)});
  int64_t hidden = AnySize(OneOf({20, 140}));
  std::vector<int64_t> channels;
  int64_t per_row;
  int64_t widest;
  Floats logits;
};

TEST_F(BackendTest, ExpertsUp) {
  EXPECT_TRUE(rc::check([&] {
    const ExpertsCase shape;
    const float limit = OneOf({0.7F, INFINITY});
    // Two sums, one of them through SiLU, whose slope is at most 1.1. Then doubled, because SiLU
    // may halve the magnitude.
    AssertAgreement({5 * shape.hidden + 20}, [&](Rig& rig) {
      const ExpertTable experts = shape.Experts(rig);
      const Matrix<float> x = rig.Input(shape.rows, shape.hidden);
      std::vector<Floats> by_row(shape.rows);
      rig.ForBatches(shape.rows, [&](int64_t first, int64_t count) {
        const Routing routing = shape.Route(rig, first, count);
        const Matrix<float> hidden = rig.Output(routing.assignments.size, shape.widest);
        rig.backend.ExpertsUp(RowsOf(x, first, count), routing, experts,
                              {rig.magnitudes ? INFINITY : limit}, hidden);
        const Floats values = rig.Fetch(hidden.Flat());
        for (int64_t p = 0;
             const Routing::Assignment& assignment : rig.Fetch(routing.assignments)) {
          std::copy_n(values.begin() + p++ * shape.widest, shape.channels[assignment.expert],
                      std::back_inserter(by_row[first + assignment.row]));
        }
      });
      Floats all;
      for (const Floats& row : by_row) all.insert(all.end(), row.begin(), row.end());
      return all;
    });
  }));
}

TEST_F(BackendTest, ExpertsDown) {
  EXPECT_TRUE(rc::check([&] {
    const ExpertsCase shape;
    // Once a channel; both sides then weigh and add each pick.
    AssertAgreement({shape.widest + 2 * shape.per_row + 2}, [&](Rig& rig) {
      const ExpertTable experts = shape.Experts(rig);
      const Floats inputs = rig.Next(shape.rows * shape.widest + std::ssize(shape.channels));
      const Matrix<float> y = rig.Output(shape.rows, shape.hidden);
      rig.ForBatches(shape.rows, [&](int64_t first, int64_t count) {
        const Routing routing = shape.Route(rig, first, count);
        Floats hidden(routing.assignments.size * shape.widest, kNan);
        for (int64_t p = 0;
             const Routing::Assignment& assignment : rig.Fetch(routing.assignments)) {
          std::copy_n(inputs.begin() + (first + assignment.row) * shape.widest + assignment.expert,
                      shape.channels[assignment.expert], hidden.begin() + p++ * shape.widest);
        }
        rig.backend.ExpertsDown(
            Shaped(rig.backend.Store<float>(hidden), routing.assignments.size, shape.widest),
            routing, experts, RowsOf(y, first, count));
      });
      return rig.Fetch(y.Flat());
    });
  }));
}

TEST_F(BackendTest, ATermOutOfRangeSpoilsItsRowAndNoOther) {
  constexpr int64_t kCell = 32;
  const auto project = [&](Rig& rig) {
    // The first row's terms are each too large, though they may cancel.
    Floats x = rig.Next(3 * 2 * kCell);
    for (float& value : std::span(x).first(2 * kCell)) value *= 1e12F;
    x[3 * kCell] = kNan;
    const Matrix<int64_t> sums = Shaped(rig.backend.Allocate<int64_t>(3 * 8), 3, 8);
    const Matrix<float> y = rig.Output(3, 7);
    rig.backend.LinearCells(Shaped(rig.backend.Store<float>(x), 3, 2 * kCell),
                            rig.Weights(DType::kBf16, 7, 2 * kCell), kCell, sums);
    rig.backend.WidenSums(sums, y);
    for (const float value : rig.Fetch(y.Top(2).Flat())) EXPECT_TRUE(std::isnan(value));
    return rig.Fetch(RowsOf(y, 2, 1).Flat());
  };
  EXPECT_TRUE(rc::check([&] { AssertAgreement({2 * kCell, 2 * kCell}, project); }));
}

TEST_F(BackendTest, ProposeTokensSumsTheWholeShare) {
  EXPECT_TRUE(rc::check([&] {
    const Extent<Vocabulary> tokens{5, 6 + AnySize(1500)};
    const std::vector<LogitRequest> requests = {{.sampling = {.temperature = 0}}};
    // At most once a token, and a few times in each exponential.
    AssertAgreement({tokens.size() + 8, static_cast<double>(tokens.size())}, [&](Rig& rig) {
      Backend& backend = rig.backend;
      const Matrix<Candidate> table = Shaped(backend.Allocate<Candidate>(2), 1, 2);
      backend.ProposeTokens({rig.Input(1, tokens.size()), tokens,
                             backend.Store<LogitRequest>(requests), backend.Allocate<TokenRow>(1)},
                            {}, Rank{1}, table);
      const Candidate got = rig.Fetch(table.Flat())[1];
      return Floats{static_cast<float>(got.token), got.logit, got.max_processed,
                    static_cast<float>(
                        std::exp(got.total.base() + got.total.LogAboveBase() - got.max_processed))};
    });
  }));
}

}  // namespace
}  // namespace ringlet::kernels
