// A tiny DeepSeek-V4.1, inside and out, against its makers' reference. The tolerances are those
// that come with the vectors.
#include "kernels/ops/rules/kv_cache.h"
#include "tests/worker/tiny_model.h"
#include "tests/worker/vector_file.h"

namespace ringlet::worker {
namespace {

constexpr int32_t kTokens = 160;
constexpr std::array kPositions = {0, 1, 2, 15, 16, 25, 32, 159};
constexpr std::array kWorldSizes = {1, 2, 3, 4, 5, 6, 7, 8, 11};

// What one rank computes from the whole prompt, under the vectors' names.
using Recording = std::map<std::string, std::vector<float>>;

class Recorder final : public kernels::CpuBackend {
 public:
  Recorder() : CpuBackend(1) {
    HcPost.Wrap([this](auto& kernel, auto&& residual, auto&& update, auto&& coefficients) {
      kernel(residual, update, coefficients);
      layer_ = mixes_++ / 2;
      if (mixes_ % 2 == 0 || layer_ == 0) return;
      for (const int position : kPositions) {
        std::copy_n(residual.Row(position), residual.cols, std::back_inserter(seen["streams"]));
        std::copy_n(coefficients.Row(position), 4, std::back_inserter(seen["pi"]));
      }
    });
    Route.Wrap([this](auto& kernel, auto&& router, auto&& inputs, auto&& routing, auto&& digest) {
      kernel(router, inputs, routing, digest);
      std::vector<std::vector<float>> by_row(kTokens);
      for (const kernels::Routing::Assignment& assignment :
           std::span(routing.assignments.data, kTokens * router.top_k)) {
        by_row[assignment.row].push_back(static_cast<float>(assignment.expert));
      }
      for (const std::vector<float>& row : by_row)
        std::ranges::copy(row, std::back_inserter(seen["experts"]));
    });
    IndexerTopK.Wrap([this](auto& kernel, auto&& indexer, auto&& rows, auto&& pages,
                            auto&& selection) {
      kernel(indexer, rows, pages, selection);
      for (const kernels::ScoredIndex& entry : std::span(selection.data, selection.Flat().size)) {
        Of("selection").push_back(static_cast<float>(entry.id));
      }
      for (int j = 0; j < 16; ++j)
        Append("index_keys", indexer.keys.format,
               kernels::CompressedRow(indexer.keys, pages.data, j));
      if (indexer.pool != kernels::PoolUse::kMakes) return;
      seen["pool"].resize(kTokens * 20);
      for (int64_t i = 0; i < indexer.blocks.Flat().size; ++i) {
        const int32_t block = indexer.blocks.data[i].id;
        if (block != kernels::ScoredIndex::kNone)
          seen["pool"][i / indexer.blocks.cols * 20 + block] = 1;
      }
    });
    MlaAttention.Wrap([this](auto& kernel, auto&& queries, auto&& attended, auto&& sinks,
                             auto&& scale, auto&& rows, auto&& pages, auto&& y) {
      kernel(queries, attended, sinks, scale, rows, pages, y);
      for (int i = 0; i < 16; ++i) {
        Append("window", attended.recent.format,
               kernels::RecentRow(attended.recent, rows, kTokens - 1, kTokens - 16 + i));
        if (layer_ > 0)
          Append("entries", attended.compressed.format,
                 kernels::CompressedRow(attended.compressed, pages.data, i));
      }
    });
    ProposeTokens.Wrap(
        [this](auto& kernel, auto&& shard, auto&& cutoffs, auto&& rank, auto&& candidates) {
          kernel(shard, cutoffs, rank, candidates);
          seen["logits_last8"].assign(shard.logits.Row(shard.logits.rows - 8),
                                      shard.logits.Row(shard.logits.rows));
        });
  }

  Recording seen;

 private:
  std::vector<float>& Of(const char* name) { return seen[fmt::format("{}.{}", name, layer_)]; }

  void Append(const char* name, const quant::RowFormat& format, const std::byte* row) {
    std::vector<float>& values = Of(name);
    values.resize(values.size() + format.width);
    quant::UnpackRow(format, row, &values.end()[-format.width]);
  }

  int mixes_ = 0;
  int layer_ = 0;
};

// The logits of every draw, as far as one rank has them.
class LogitRecorder final : public kernels::CpuBackend {
 public:
  LogitRecorder() : CpuBackend(1) {
    ChooseTokens.Wrap([this](auto& kernel, auto&& shard, auto&& candidates, auto&& sequences,
                             auto&& chosen, auto&& digest) {
      kernel(shard, candidates, sequences, chosen, digest);
      const int64_t last = shard.logits.rows - 1;
      samples.push_back(
          {shard.tokens, {shard.logits.Row(last), shard.logits.Row(last + 1)}, chosen[last].id});
    });
    KeepConfident.Wrap([this](auto& kernel, auto&& guesses, auto&& scores, auto&& sequences) {
      kernel(guesses, scores, sequences);
      confidences.clear();
      for (int64_t i = guesses.slots.size - 1; i < guesses.tokens.size; i += guesses.slots.size)
        confidences.push_back(scores[i]);
    });
  }

  struct Sample {
    Extent<Vocabulary> share;
    std::vector<float> logits;
    int32_t token;
  };
  std::vector<Sample> samples;     // The last of each call.
  std::vector<float> confidences;  // Of the last sequence to draft.
};

// Rising, with NaN as infinity.
std::vector<float> Errors(std::span<const float> got, std::span<const float> expected) {
  EXPECT_EQ(got.size(), expected.size());
  std::vector<float> errors(std::min(got.size(), expected.size()));
  for (size_t i = 0; i < errors.size(); ++i)
    errors[i] = std::min(INFINITY, std::fabs(got[i] - expected[i]));
  std::ranges::sort(errors);
  return errors;
}

float Median(const std::vector<float>& errors) { return errors.at(errors.size() / 2); }

class V41Vectors : public VectorTest {
 protected:
  void Open(const std::string& mode, bool with_drafter = false) {
    tensors = model::Load(folder / "deepseek-v41-tiny/expected.safetensors");
    model.emplace([&](const std::filesystem::path&) {
      return model::Checkpoint(folder / "deepseek-v41-tiny",
                               {mode == "rounded_1017" ? "1017" : "auto", {}, with_drafter});
    });
    model->engine = {.max_model_len = 192,
                     .max_num_seqs = 1,
                     .max_num_batched_tokens = kTokens,
                     .cache_pages = 3,
                     .cache_dtype = DType::kF32,
                     .wire = transport::Wire::kF32,
                     .trained_cache = mode != "plain"};
    model->token_map = Array<int32_t>("engram.token_map");
  }

  Steps InChunks(int32_t chunk) const {
    const std::vector<int32_t> tokens = Array<int32_t>("tokens");
    Steps steps;
    for (int32_t begin = 0; begin < kTokens; begin += chunk) {
      const int32_t end = std::min(kTokens, begin + chunk);
      steps.push_back(
          {0,
           {{.tokens = {tokens.begin() + begin, tokens.begin() + end},
             .position = begin,
             .pages = {2, 0, 1},
             .targets = {tokens.begin() + begin + 1, tokens.begin() + std::min(kTokens, end + 1)},
             .sample = end == kTokens,
             .sampling = {.temperature = 0}}}});
    }
    return steps;
  }

  std::vector<float> LogprobErrors(const std::string& mode, int ranks, int32_t chunk) const {
    std::vector<float> got;
    for (const ScoredToken& token : model->Run(InChunks(chunk), model->Split(ranks), [] {
           return std::make_unique<kernels::CpuBackend>(1);
         })) {
      got.push_back(token.logprob);
    }
    got.pop_back();
    return Errors(got, Floats(mode + ".logprobs"));
  }

  // The last rank's, which has the fewest heads. It is made to keep every row.
  Recording Record(int ranks) {
    Recording capturing;
    const int64_t least_owned_rows = std::exchange(model->engine.least_owned_rows, INT64_MAX);
    model->Serve(
        model->Split(ranks), [] { return std::make_unique<Recorder>(); },
        [&](ModelRunner& pass, kernels::Backend& backend, int rank) {
          pass.Run(InChunks(kTokens).front());
          if (rank == ranks - 1) capturing = dynamic_cast<Recorder&>(backend).seen;
        });
    model->engine.least_owned_rows = least_owned_rows;
    return capturing;
  }

  // Tokens [begin, end), after which the text's own next token is bound to be drawn.
  Step::Run Forced(int32_t slot, int32_t begin, int32_t end) const {
    const std::vector<int32_t> tokens = Array<int32_t>("tokens");
    Step::Run run{.slot = slot,
                  .tokens = {tokens.begin() + begin, tokens.begin() + end},
                  .position = begin,
                  .pages = {2, 0, 1},
                  .sample = true,
                  .sampling = {.temperature = 0, .biased = true}};
    run.penalties.emplace().emplace_back(tokens.at(end), PenaltyState{.bias = 1000});
    return run;
  }

  // After `steps`, slot 1 must have run up to `position`. It drafts second in its step, if slot 0
  // `has_neighbour`.
  void ExpectDrafts(int ranks, const Steps& steps, int position, bool has_neighbour = false) const {
    const std::string name = fmt::format("plain.draft.{}.", position);
    const std::vector<float> logits = Floats(name + "logits");
    const std::vector<int32_t> tokens = Array<int32_t>(name + "tokens");
    Step drafting{0, {Drafting(0), Drafting(1)}};
    if (!has_neighbour) drafting.runs = {Drafting(1)};
    model->Serve(
        model->Split(ranks), [] { return std::make_unique<LogitRecorder>(); },
        [&](ModelRunner& pass, kernels::Backend& backend, int) {
          for (const Step& step : steps) pass.Run(step);
          auto& samples = dynamic_cast<LogitRecorder&>(backend).samples;
          samples.clear();
          pass.Run(drafting);
          EXPECT_LT(
              Errors(dynamic_cast<LogitRecorder&>(backend).confidences, Floats(name + "confidence"))
                  .back(),
              2e-4)
              << name;
          for (size_t i = 0; i < 5; ++i) {
            const auto& [share, got, token] = samples.at(i);
            EXPECT_EQ(token, tokens[i + 1]);
            if (share.empty()) continue;
            const auto expected = std::span(logits).subspan(i * 521 + share.begin, share.size());
            EXPECT_LT(Errors(got, expected).back(), 2e-4) << name << i;
          }
        });
  }

  static Step::Run Drafting(int32_t slot) {
    return {.slot = slot, .sample = true, .sampling = {.temperature = 0}, .max_drafts = 5};
  }

  std::optional<TinyModel> model;
};

TEST_F(V41Vectors, RoundingOperators) {
  Open("plain");
  using Code = quant::RowFormat::Code;
  for (const auto& [name, code, block] : {std::tuple{"round.q8_32", Code::kE4m3, 32},
                                          {"round.q4_32", Code::kE2m1, 32},
                                          {"round.q4e_16", Code::kFineE2m1, 16}}) {
    std::vector<float> values = Floats("round.input");
    const std::vector<kernels::TokenRow> rows(16);
    kernels::CpuBackend(1).PrepareRows(
        {values.data(), 16, 512},
        {.head_dim = 512, .rounding = {512, DType::kF32, 512, code, block}}, {rows.data(), 16});
    EXPECT_EQ(Errors(values, Floats(name)).back(), 0) << name;
  }
}

TEST_F(V41Vectors, Plain) {
  Open("plain");
  for (const int ranks : kWorldSizes) {
    SCOPED_TRACE(ranks);
    model->engine.least_overlapped_rows = ranks % 2 == 0 ? kTokens : INT64_MAX;
    for (const int32_t chunk : {kTokens, 23, 1})
      EXPECT_LT(LogprobErrors("plain", ranks, chunk).back(), 2e-4);
    Recording seen = Record(ranks);
    for (const std::string name : {"streams", "pi", "window.0", "window.1", "entries.1",
                                   "entries.3", "index_keys.1", "index_keys.3"}) {
      EXPECT_LT(Errors(seen[name], Floats("plain." + name)).back(), 2e-4) << name;
    }
    for (const std::string name : {"experts", "selection.1", "selection.3", "selection.4"}) {
      EXPECT_TRUE(std::ranges::equal(seen[name], Array<int32_t>("plain." + name))) << name;
    }
    EXPECT_TRUE(std::ranges::equal(seen["pool"], Array<uint8_t>("plain.pool")));
    if (ranks > 1) continue;
    EXPECT_LT(Errors(seen["logits_last8"], Floats("plain.logits_last8")).back(), 2e-4);
  }
}

TEST_F(V41Vectors, Dspark) {
  Open("plain", /*with_drafter=*/true);
  model->engine.max_num_seqs = 2;
  model->engine.cache_pages = 4;
  const std::vector<int32_t> snapshot = model->AddSnapshot();
  model->engine.speculation = {Speculation::Method::kDspark, 5};
  for (const int ranks : kWorldSizes) {
    SCOPED_TRACE(ranks);
    model->engine.exact = ranks % 2 == 0;
    model->engine.least_overlapped_rows = ranks > 3 ? 64 : INT64_MAX;
    for (const int position : {9, 158})
      ExpectDrafts(ranks, {{0, {Forced(1, 0, position + 1)}}}, position);
  }

  // Beside another sequence, after drafts that were taken back.
  Step::Run neighbour = Forced(0, 0, 20);
  neighbour.pages = {3};
  ExpectDrafts(
      2, {{0, {Forced(1, 0, 153)}}, {0, {Drafting(1)}}, {0, {neighbour, Forced(1, 154, 159)}}}, 158,
      /*has_neighbour=*/true);

  // From a snapshot, of a prompt that mostly took the shortcut.
  Step::Run skipped = Forced(0, 0, 100);
  skipped.sample = false;
  skipped.silent_after = 50;
  Step::Run saved = Forced(0, 100, 150);
  saved.save = snapshot;
  saved.save_at = 150;
  Step::Run resumed = Forced(1, 150, 159);
  resumed.restore = snapshot;
  ExpectDrafts(2, {{0, {skipped}}, {0, {saved}}, {0, {resumed}}}, 158);
}

TEST_F(V41Vectors, Rounded) {
  for (const std::string mode : {"rounded", "rounded_1017"}) {
    Open(mode);
    for (const int ranks : kWorldSizes) {
      SCOPED_TRACE(fmt::format("{} on {}", mode, ranks));
      Recording seen = Record(ranks);
      constexpr size_t kLayer = 8 * 4 * 128;
      EXPECT_LT(Median(Errors(std::span(seen["streams"]).first(kLayer),
                              std::span<const float>(Floats(mode + ".streams")).first(kLayer))),
                1e-4);
      if (mode != "rounded") continue;
      for (const int32_t chunk : {kTokens, 23, 1})
        EXPECT_LT(Median(LogprobErrors(mode, ranks, chunk)), 0.06);
      for (const std::string name : {"window.0", "entries.1", "index_keys.1"}) {
        const std::vector<float> errors = Errors(seen[name], Floats("rounded." + name));
        EXPECT_EQ(errors[errors.size() * 98 / 100], 0) << name;
      }
    }
  }
}

}  // namespace
}  // namespace ringlet::worker
