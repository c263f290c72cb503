#include "kernels/check/kernel_timings.h"

#include "core/units.h"
#include "kernels/check/random_matrix.h"
#include "kernels/check/rig.h"

namespace ringlet::kernels {
namespace {

constexpr int kRounds = 5;
constexpr int64_t kExpertsPerToken = 6;

class Stopwatch {
 public:
  Stopwatch(Backend& backend, int64_t shrink, std::vector<KernelTiming>& timings)
      : rig_{backend}, shrink_(shrink), hidden_(5120 / shrink), timings_(timings) {}

  // The output projection.
  void TimeDense(const NamedFormat& named) {
    UseTypeFor(named.format);
    const RandomMatrix matrix(named.format, hidden_, 8192 / shrink_, 1);
    std::vector<Weight> copies(CopiesOf(matrix.bytes()));
    for (Weight& copy : copies) copy = matrix.On(rig_.backend);
    const int64_t rows = 2048 / shrink_;
    const TypedOutput x = rig_.Typed(rig_.Input(rows, matrix.cols()));
    const Matrix<float> y = rig_.Output(rows, matrix.rows());
    Time({fmt::format("Dense decode, {}", named.name), 0, matrix.bytes()}, std::ssize(copies),
         [&](int64_t i) { rig_.backend.Linear(x.Top(1), copies[i], {}, 1, y.Top(1)); });
    Time({fmt::format("Dense prefill, {}", named.name), 0, 0,
          2 * rows * matrix.rows() * matrix.cols()},
         1, [&](int64_t) { rig_.backend.Linear(x, copies[0], {}, 1, y); });
  }

  void TimeExperts(const NamedFormat& named) {
    Backend& backend = rig_.backend;
    UseTypeFor(named.format);
    const RandomMatrix up(named.format, RoundUp(2304 / shrink_, quant::kMxGroup), hidden_, 1);
    const RandomMatrix down(named.format, up.cols(), up.rows(), 2);
    const int64_t bytes = kExpertsPerToken * (2 * up.bytes() + down.bytes());
    const int64_t layers = CopiesOf(bytes);
    std::vector<ExpertTable> tables(layers);
    for (ExpertTable& table : tables) {
      std::vector<Expert> experts(kExpertsPerToken);
      for (Expert& expert : experts) expert = {up.On(backend), up.On(backend), down.On(backend)};
      table = rig_.Experts(experts);
    }
    const int64_t most_rows = 512 / shrink_;
    const TypedOutput x = rig_.Typed(rig_.Input(most_rows, up.cols()));
    const TypedOutput hidden = rig_.Typed(rig_.Output(most_rows * kExpertsPerToken, up.rows()));
    const Matrix<float> y = rig_.Output(most_rows, down.rows());

    const auto time = [&](KernelTiming timing, int64_t rows, int64_t calls) {
      const Routing routing = rig_.RoutingFor(kExpertsPerToken, rows * kExpertsPerToken);
      backend.Route({Router::Score::kSoftmax, kExpertsPerToken},
                    {rig_.Input(rows, kExpertsPerToken)}, routing, backend.Allocate<uint64_t>(1));
      Time(std::move(timing), calls, [&](int64_t i) {
        backend.ExpertsUp(x.Top(rows), routing, tables[i], {10},
                          hidden.Top(rows * kExpertsPerToken));
        backend.ExpertsDown(hidden.Top(rows * kExpertsPerToken), routing, tables[i], y.Top(rows));
      });
    };
    time({fmt::format("Expert decode, {}", named.name), 0, bytes}, 1, layers);
    time({fmt::format("Expert prefill, {}", named.name), 0, 0,
          6 * most_rows * kExpertsPerToken * up.rows() * up.cols()},
         most_rows, 1);
  }

  // A sublayer's three calls, for one token.
  void TimeHyperConnections() {
    const Matrix<float> residual = rig_.Input(1, 4 * hidden_);
    const Matrix<float> update = rig_.Input(1, hidden_);
    const HcWeights weights{4,
                            rig_.Vector(24 * residual.cols),
                            rig_.Vector(24),
                            rig_.backend.Store<float>(Floats(3, 0.01F)),
                            20,
                            1e-6F,
                            1e-6F};
    const DeviceSpan<float> norm = rig_.Vector(hidden_);
    const Matrix<float> coefficients = rig_.Output(1, 24);
    const Matrix<float> y = rig_.Output(1, hidden_);
    Time({"Hyper-connection"}, DivideUp(80, shrink_), [&](int64_t) {
      rig_.backend.HcCoefficients(residual, weights, coefficients);
      rig_.backend.HcPre(residual, coefficients, norm, 1e-6F, y);
      rig_.backend.HcPost(residual, update, coefficients);
    });
  }

 private:
  void UseTypeFor(const quant::WeightFormat& format) {
    if (TakesRoundedInputs(FastestKernelFor(format.encoding)))
      rig_.activation_dtype = rig_.backend.layout().activation_dtype;
  }

  int64_t CopiesOf(int64_t bytes) const {
    return DivideUp(2 * kGiB / (shrink_ * shrink_ * shrink_), bytes);
  }

  // As a decode step runs them: replayed from a CUDA graph, with one wait at the end.
  void Time(KernelTiming timing, int64_t calls, FunctionRef<void(int64_t)> call) {
    std::vector<double> seconds;
    for (int round = -2; round < kRounds; ++round) {  // The first two warm up and capture.
      const TimePoint start = Clock::now();
      rig_.backend.RunGraph(timings_.size(), [&] {
        for (int64_t i = 0; i < calls; ++i) call(i);
      });
      rig_.backend.Synchronize();
      if (round >= 0) seconds.push_back(SecondsSince(start) / static_cast<double>(calls));
    }
    std::ranges::sort(seconds);
    timing.seconds = seconds[kRounds / 2];
    timings_.push_back(std::move(timing));
  }

  Rig rig_;
  int64_t shrink_;
  int64_t hidden_;
  std::vector<KernelTiming>& timings_;
};

}  // namespace

std::vector<KernelTiming> TimeKernels(const std::function<std::unique_ptr<Backend>()>& make_backend,
                                      int64_t shrink) {
  std::vector<KernelTiming> timings;
  for (const NamedFormat& named : std::span(kTypicalFormats).first(kCommonFormats)) {
    // The formats of V4.1 as it is published, and of its quantised packs.
    const quant::Encoding encoding = named.format.encoding;
    if (encoding != quant::Encoding::kMxfp4 && encoding != quant::Encoding::kMxfp4Csf &&
        encoding != quant::Encoding::kNvfp4)
      Stopwatch(*make_backend(), shrink, timings).TimeDense(named);
    if (encoding != quant::Encoding::kPlain)
      Stopwatch(*make_backend(), shrink, timings).TimeExperts(named);
  }
  Stopwatch(*make_backend(), shrink, timings).TimeHyperConnections();
  return timings;
}

}  // namespace ringlet::kernels
