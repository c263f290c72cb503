#include "cli/trial_ring.h"

#include "core/hash.h"

namespace ringlet {
namespace {

constexpr int kPromptTokens = 40;
constexpr int kDecodedTokens = 6;  // Enough for a graph to be made and replayed.

RingOptions OptionsFor(Device device, int workers, PlanOptions plan) {
  plan.max_model_len = 128;
  plan.cache_tokens = 256;
  RingOptions options{.workers = workers, .device = device, .transport = Transport::kShm};
  options.recovery_timeout = {};
  options.plan = plan;
  return options;
}

}  // namespace

TrialRing::TrialRing(const ServedModel& model, Device device, int workers, PlanOptions plan)
    : vocabulary_(model.description.vocabulary),
      cluster_(&model, OptionsFor(device, workers, plan), {Address{"127.0.0.1", 0}}) {
  cluster_.Gather(/*local_workers=*/true);
  cluster_.WaitUntilReady();
}

v1::GenerateResponse TrialRing::Ask(uint64_t number) const {
  Completion completion{.max_tokens = kDecodedTokens,
                        .temperature = 1,
                        .top_p = 0.9F,
                        .seed = 1,
                        .ignore_eos = true,
                        .prompt_logprobs = true};
  for (int i = 0; i < kPromptTokens; ++i)
    completion.token_ids.push_back(static_cast<int32_t>(Mix(number, i) % vocabulary_));
  return RequestCompletion({cluster_.address()}, completion).whole;
}

}  // namespace ringlet
