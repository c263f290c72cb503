#include "worker/tuning/shard_profiler.h"

#include <numeric>

#include "kernels/check/random_matrix.h"
#include "kernels/check/rig.h"
#include "worker/engine/dry_run.h"

namespace ringlet::worker {
namespace {

constexpr int64_t kMostStamps = 1 << 14;
// A step is run as it is, then captured, and then replayed.
constexpr int kWarmRuns = 2;

// It has no peers. It gives the other ranks' rows copies of its own, so that they are routed
// evenly.
class WithoutPeers final : public Collective {
 public:
  WithoutPeers(const kernels::Device& device, int ranks) : device_(device), ranks_(ranks) {}

  Rank rank() const override { return Rank{0}; }
  int ranks() const override { return ranks_; }
  void AllReduce(DeviceSpan<float>) override {}
  void AllReduce(DeviceSpan<int64_t>) override {}
  void ReduceScatter(DeviceSpan<float>, int64_t) override {}
  void ReduceScatter(DeviceSpan<int64_t>, int64_t) override {}
  void AllGather(DeviceSpan<float> values, int64_t share, Passing) override {
    for (int64_t at = share; share > 0 && at < values.size; at += share)
      device_.CopyBytes(values.data + at, values.data, 4 * std::min(share, values.size - at));
  }

 private:
  const kernels::Device& device_;
  int ranks_;
};

class RandomWeights {
 public:
  RandomWeights(kernels::Backend& backend, int64_t layers) : backend_(backend), layers_(layers) {}

  // Attention's output stays zero. With random weights it would be much the same for all tokens,
  // and send them to the same experts.
  std::byte* Matrix(const model::TensorSpec& tensor, const kernels::Weight& shape) {
    std::byte*& data = placed_[{tensor.role, tensor.layer % layers_, tensor.index, KeyOf(shape)}];
    if (data != nullptr) return data;
    const int64_t bytes = backend_.layout().weight_bytes(shape);
    if (tensor.role == model::Role::kOutput || bytes == 0)
      return data = backend_.AllocateBytes(bytes);
    std::byte*& original = originals_[KeyOf(shape)];
    if (original == nullptr)
      return data = original =
                 kernels::RandomMatrix(shape.format, shape.rows, shape.cols, 1).On(backend_).data;
    data = backend_.AllocateBytes(bytes);
    backend_.CopyBytes(data, original, bytes);
    backend_.Synchronize();
    return data;
  }

  const float* Vector(const model::TensorSpec& tensor, int64_t size) const {
    const float value = tensor.role == model::Role::kHcFunction ? 1e-3F : 1;
    return backend_.Store<float>(std::vector(size, value)).data;
  }

 private:
  using Shape = std::tuple<quant::Encoding, DType, int64_t, int64_t>;

  static Shape KeyOf(const kernels::Weight& weight) {
    return {weight.format.encoding, weight.format.dtype, weight.rows, weight.cols};
  }

  kernels::Backend& backend_;
  int64_t layers_;
  std::map<Shape, std::byte*> originals_;
  std::map<std::tuple<model::Role, int64_t, int64_t, Shape>, std::byte*> placed_;
};

StepProfile::Operation& Named(std::vector<StepProfile::Operation>& operations,
                              std::string_view name) {
  const auto found = std::ranges::find(operations, name, &StepProfile::Operation::name);
  return found != operations.end() ? *found : operations.emplace_back(StepProfile::Operation{name});
}

}  // namespace

ShardProfiler::ShardProfiler(kernels::Backend& backend, const model::ModelDescription& model,
                             const model::Shard& shard, model::EngineConfig engine, int ranks,
                             int64_t distinct_layers)
    : backend_(backend),
      shard_(shard),
      engine_(std::move(engine)),
      weights_(model, shard),
      collective_(std::make_unique<WithoutPeers>(backend, ranks)),
      stamps_(reinterpret_cast<uint64_t*>(backend.AllocatePinned(8 * kMostStamps).data()),
              kMostStamps) {
  RINGLET_CHECK(engine_.cache_pages >= engine_.max_num_seqs * engine_.pages_per_sequence());
  RandomWeights random(backend, distinct_layers);
  weights_.Place(std::bind_front(&RandomWeights::Matrix, &random),
                 std::bind_front(&RandomWeights::Vector, &random));
  backend.AwaitHost.Bind([](auto&) {});
  backend.CallHost.Bind([](auto&) {});
}

// Keys that are all zero would tie, and every row would attend to the same few.
void ShardProfiler::FillIndexKeys(const kernels::CompressedKv& keys) {
  if (!filled_.insert(keys.data).second) return;
  const int64_t rows = engine_.cache_pages * CompressedRowsPerPage(keys.ratio);
  backend_.Synchronize();
  const Matrix<float> values =
      kernels::Rig{backend_}.Input(std::min<int64_t>(rows, 4099), keys.format.width);
  for (int64_t at = 0; at < rows; at += values.rows) {
    backend_.QuantizeRows(values.Top(std::min(values.rows, rows - at)), keys.format,
                          keys.data + at * keys.format.bytes());
  }
}

Step ShardProfiler::StepOf(int64_t rows, int64_t context) const {
  const bool decodes = rows <= engine_.max_num_seqs;
  Step step;
  for (int32_t slot = 0; slot < (decodes ? rows : 1); ++slot) {
    Step::Run& run = step.runs.emplace_back(
        Step::Run{.slot = slot,
                  .tokens = std::vector<int32_t>(decodes ? 1 : rows),
                  .position = static_cast<int32_t>(context),
                  .pages = std::vector<int32_t>(engine_.pages_per_sequence()),
                  .sample = decodes,
                  .sampling = {.temperature = 0},
                  .silent_after = static_cast<int32_t>(decodes ? 0 : engine_.max_model_len)});
    std::iota(run.pages.begin(), run.pages.end(), slot * std::ssize(run.pages));
    for (uint64_t i = slot; int32_t& token : run.tokens)
      token =
          static_cast<int32_t>(shard_.vocabulary.begin + Mix(0, i++) % shard_.vocabulary.size());
  }
  return step;
}

// A sequence can be rolled back only a few tokens, or else to its start.
void ShardProfiler::Forget() { runner_->Run(StepOf(engine_.max_num_seqs, 0)); }

double ShardProfiler::TimeStep(const Step& step) {
  for (int i = 0; i < (step.only_decodes() ? kWarmRuns : 1); ++i) {
    Forget();
    runner_->Run(step);
  }
  Forget();
  // As a worker does, it launches each decode before the one before has ended.
  const TimePoint start = Clock::now();
  int steps = 1;
  for (runner_->Launch(step); step.only_decodes() && steps < 32 && SecondsSince(start) < 0.1;
       ++steps) {
    runner_->Launch(step);
    runner_->Collect();
  }
  runner_->Collect();
  return SecondsSince(start) / steps;
}

// The device notes the time after each operation, within the graph if there is one. The first two
// stamps have nothing between them, and so give the cost of one.
std::vector<StepProfile::Operation> ShardProfiler::TimeOperations(const Step& step) {
  kernels::DeviceQueue* queue = backend_.queue();
  const bool in_graph = queue != nullptr && step.only_decodes();
  std::vector<std::string_view> names;
  const auto stamp = [&](std::string_view name) {
    RINGLET_CHECK(names.size() < stamps_.size());
    uint64_t& at = stamps_[names.size()];
    names.push_back(name);
    if (queue != nullptr) return queue->Stamp(&at);
    at = std::chrono::nanoseconds(Clock::now().time_since_epoch()).count();
  };
  backend_.Observe(
      [&](std::string_view op, FunctionRef<void()> run) {
        if (backend_.forking() || (in_graph && !queue->capturing())) return run();
        for (const bool first = names.empty(); first && names.size() < 2;) stamp({});
        run();
        stamp(op == "Fork" || op == "Join" ? "" : backend_.called());
      },
      /*only_enqueues=*/true);
  if (queue != nullptr) queue->DropGraphs();
  for (int i = 0; i < (in_graph ? kWarmRuns + 1 : 1); ++i) runner_->Run(step);
  backend_.Observe(nullptr);
  if (queue != nullptr) queue->DropGraphs();

  std::vector<StepProfile::Operation> operations;
  const auto since_last = [&](size_t i) {
    return static_cast<double>(stamps_[i] - stamps_[i - 1]) / 1e9;
  };
  for (size_t i = 2; i < names.size(); ++i) {
    if (names[i].empty()) continue;
    StepProfile::Operation& operation = Named(operations, names[i]);
    ++operation.calls;
    operation.seconds += since_last(i) - std::min(since_last(1), since_last(i) / 2);
  }
  return operations;
}

StepProfile ShardProfiler::Profile(int64_t rows, int64_t context, const Roofline& roofline) {
  const model::ModelDescription& model = weights_.model();
  if (!runner_) {
    const std::vector<int32_t> token_map(model.vocabulary);
    runner_.emplace(RankModel{backend_, model, shard_, engine_, weights_, token_map}, *collective_);
    backend_.IndexerTopK.Wrap([this](auto& kernel, auto& indexer, auto... rest) {
      FillIndexKeys(indexer.keys);
      kernel(indexer, rest...);
    });
  }
  const Step step = StepOf(rows, context);
  const bool decodes = step.only_decodes();
  StepProfile profile{TimeStep(step)};
  Forget();
  profile.operations = TimeOperations(step);

  Step unpaged = step;
  for (Step::Run& run : unpaged.runs) run.pages.clear();
  const StepCounts counts =
      DryRun(model, shard_, engine_, Rank{0}, collective_->ranks(), {&unpaged, 1}).front();
  for (const StepCounts::Operation& counted : counts.operations) {
    const double bytes = counted.bytes + (decodes ? counted.decode_bytes : 0);
    const double flops = !counted.is_gemm || decodes           ? roofline.flops
                         : counted.name.starts_with("Experts") ? roofline.expert_flops
                                                               : roofline.dense_flops;
    Named(profile.operations, counted.name).least_seconds +=
        std::max(bytes / roofline.bytes_per_second, counted.flops / flops);
  }
  std::erase_if(profile.operations, [](const auto& operation) { return operation.calls == 0; });
  std::ranges::sort(profile.operations, std::greater(), &StepProfile::Operation::seconds);
  return profile;
}

}  // namespace ringlet::worker
