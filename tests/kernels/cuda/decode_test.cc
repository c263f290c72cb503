// How a decode is arranged on a GPU: its operations, and that the device never waits for the host.
#include <future>
#include <numeric>

#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include "tests/kernels/cuda/backends.h"
#include "tests/simt/runtime.h"
#include "tests/worker/published_v41.h"
#include "tests/worker/tiny_model.h"
#include "worker/step_pipeline.h"
#include "worker/tuning/survey.h"

namespace ringlet::kernels {
namespace {

class DecodeOfV41 : public worker::PublishedV41 {
 protected:
  // Rank 0's in a step of one token, each once for every node that it adds to a CUDA graph. That is
  // captured for a GB10's kernels, and never run.
  std::vector<std::string_view> Launches(int ranks, const Sampling& sampling) const {
    coordinator::Plan plan = PlanFor(ranks);
    plan.engine.max_num_batched_tokens = plan.engine.cache_pages = plan.engine.max_num_seqs = 1;
    plan.engine.snapshot_pages = 0;
    const std::vector<int32_t> token_map(model.vocabulary);
    std::vector<std::string_view> seen;
    worker::LocalRanks local(transport::LinkGraph::Ring(ranks), transport::Transport::kShm);
    const std::string errors = local.Run([&](int rank) {
      const std::unique_ptr<Backend> backend = MakeGpuBackend("block-scaled", 48, {});
      worker::Ring ring = local.Join(rank, *backend);
      ring.AllReduce(backend->Allocate<float>(1));  // The first cannot be captured.
      backend->Synchronize();
      if (rank > 0) return;
      const model::Shard& shard = plan.ranks[rank].shard;
      const worker::ShardWeights shapes(model, shard);
      worker::ModelRunner runner({*backend, model, shard, plan.engine, shapes, token_map}, ring);
      struct Captured {};
      const auto count = [&](std::string_view op, FunctionRef<void()> run) {
        if (!backend->queue()->capturing()) return;
        const int64_t before = simt::CallsOfThisThread().captured;
        run();
        seen.insert(seen.end(), simt::CallsOfThisThread().captured - before, op);
        if (op == "ChooseTokens") throw Captured();
      };
      backend->Observe(count, /*only_enqueues=*/true);
      const Step step{.runs = {{.sample = true, .sampling = sampling}}};
      runner.Launch(step);
      EXPECT_THROW(runner.Launch(step), Captured);
    });
    EXPECT_EQ(errors, "");
    return seen;
  }
};

// Its two exchanges are within these. Engram's tables, which stand between layers, add their own.
TEST_F(DecodeOfV41, ALayerIsAtMostSixteenLaunches) {
  for (const int ranks : {3, 4}) {
    const std::vector<std::string_view> all = Launches(ranks, {.temperature = 0});
    std::vector<int64_t> counts;
    for (auto begin = std::ranges::find(all, "SumAndMix"); std::ssize(counts) < model.depth();) {
      const auto down = std::find(begin, all.end(), "ExpertsDownAndPublish");
      ASSERT_LT(down + 1, all.end());
      ASSERT_EQ(down[1], "HcCoefficients");  // It runs while the sum is on the links.
      counts.push_back(down + 2 - std::exchange(begin, down + 2));
    }
    fmt::print("{} ranks: {} launches. By layer: {}.\n", ranks, all.size(), fmt::join(counts, " "));
    for (int64_t layer = 0; layer < model.depth(); ++layer)
      EXPECT_LE(counts[layer], std::ranges::count(model.engram->layers, layer) ? 25 : 16) << layer;
    EXPECT_LE(std::reduce(counts.begin(), counts.end()), 16 * model.depth());
  }
}

// Each publishes in one launch, and adds in another.
TEST_F(DecodeOfV41, SamplingWithTopKAndTopPTakesTwoExchanges) {
  const std::vector<std::string_view> all = Launches(3, {.top_k = 40, .top_p = 0.95F});
  EXPECT_EQ(std::count(std::ranges::find(all, "GatherRows"), all.end(), "RunExchange"), 2 * 2);
}

// `qualify` times this model, which it has no config for.
TEST_F(DecodeOfV41, TheBuiltInV41HasThePublishedMatrices) {
  const model::ModelDescription built_in =
      model::Describe(model::Config::Parse(model::WholeDeepseekV41().config_json, "V4.1"));
  const coordinator::Plan plan = PlanFor(3);
  const model::Shard& shard = plan.ranks.front().shard;
  const auto fingerprint = [&](const model::ModelDescription& of) {
    return SurveyWorkload(worker::ShardWeights(of, shard), shard, plan.engine).fingerprint;
  };
  EXPECT_EQ(fingerprint(built_in), fingerprint(model));
}

// The device is held up while two steps are launched, so any wait of the host's would never end.
TEST(Decode, IsLaunchedBeforeTheStepBeforeItEndsWithDraftsAndEngram) {
  worker::TinyModel model(model::SynthPreset("tiny-dspark"), {.with_drafter = true});
  model.engine.speculation = {Speculation::Method::kDspark, 2};
  Step drafting{2, {worker::Continue(0)}};
  drafting.runs[0].max_drafts = 2;
  drafting.runs[0].sampling = {.temperature = 30, .seed = 2};
  const worker::Steps warm_up = {{1, {worker::Chunk(0, 0, 3)}}, drafting, drafting};
  worker::Steps all = warm_up;
  all.resize(all.size() + 4, drafting);
  const worker::Tokens expected = model.Run(all, model.Split(1));

  model.Serve(
      model.Split(3), [] { return MakeGpuBackend(); },
      [&](worker::ModelRunner& runner, Backend& backend, int) {
        worker::Tokens got;
        for (const Step& step : warm_up)
          std::ranges::copy(runner.Run(step).tokens, std::back_inserter(got));
        std::promise<void> launched;
        const std::function<void()> hold = [ready = launched.get_future().share()] {
          EXPECT_EQ(ready.wait_for(std::chrono::seconds(30)), std::future_status::ready);
        };
        backend.AwaitHost(hold);

        worker::Telemetry telemetry;
        const transport::AbortSignal abort;
        worker::StepPipeline pipeline({runner, telemetry, abort, nullptr, /*launches_ahead=*/true});
        Step burst = drafting;
        burst.passes = 3;
        pipeline.Add(drafting);
        pipeline.Add(burst);
        EXPECT_FALSE(pipeline.Advance([] { return true; }));
        EXPECT_EQ(runner.launched(), 2);
        launched.set_value();
        while (!pipeline.idle()) {
          const StepResult result = pipeline.Advance([] { return false; }).value().result;
          EXPECT_EQ(runner.launched(), pipeline.idle() ? 0 : 1);
          std::ranges::copy(result.tokens, std::back_inserter(got));
        }
        worker::ExpectClose(got, expected, worker::kReordered);
      });
}

}  // namespace
}  // namespace ringlet::kernels
