#include "model/families/rotary.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>

#include "core/error.h"
#include "model/families/decoder.h"

namespace ringlet::model {
namespace {

// Every RoPE scaling method divides each pair's frequency by `factor`, leaves it, or blends the
// two. This gives the interpolated share, from the pair's index and its rotations over the trained
// context.
using SlowedShare = std::function<double(double pair, double rotations)>;

Config ScalingOf(const Config& config) {
  return config.Section({"rope_scaling", "rope_parameters"});
}

std::string TypeOf(const Config& scaling) { return scaling.Text({"rope_type", "type"}, "default"); }

SlowedShare Llama3Share(const Config& scaling) {
  const double few = scaling.Positive("low_freq_factor");
  const double many = scaling.Positive("high_freq_factor");
  return [=](double, double rotations) { return (many - rotations) / std::max(many - few, 1e-9); };
}

SlowedShare YarnShare(const Config& scaling, double theta, double channels, double trained) {
  const auto pair_with = [&](double rotations) {
    return channels * std::log(trained / (rotations * 2 * std::numbers::pi)) /
           (2 * std::log(theta));
  };
  double first = pair_with(scaling.Positive("beta_fast", 32));
  double last = pair_with(scaling.Positive("beta_slow", 1));
  if (scaling.Flag("truncate", true)) {
    first = std::floor(first);
    last = std::ceil(last);
  }
  first = std::max(first, 0.0);
  last = std::min(last, channels - 1);
  return
      [=](double pair, double) { return (pair - first) / (last == first ? 1e-3 : last - first); };
}

// Models have about 1. A negative rate can make the growth zero, and a huge one infinite.
double ReadRate(const Config& scaling, std::string_view key) {
  const double rate = scaling.Number(key, 0);
  if (rate >= 0 && rate <= 100) return rate;
  scaling.Refuse(
      key,
      fmt::format("is {:g}, but should be from 0 to 100. Correct it or download the file again.",
                  rate));
}

double Growth(double rate, double factor) {
  return 1 + 0.1 * rate * std::log(std::max(factor, 1.0));
}

double YarnScale(const Config& scaling, double factor) {
  const auto growth = [&](double rate) { return Growth(rate, factor); };
  const double rate = ReadRate(scaling, "mscale");
  const double rate_of_all = ReadRate(scaling, "mscale_all_dim");
  return scaling.Positive("attention_factor", rate != 0 && rate_of_all != 0
                                                  ? growth(rate) / growth(rate_of_all)
                                                  : growth(1));
}

}  // namespace

Rotary ReadRotary(const Config& config, int64_t channels) {
  const Config scaling = ScalingOf(config);
  const double theta = scaling.Positive(
      "rope_theta", config.Section({"rope_parameters"})
                        .Positive("rope_theta", config.Positive("rope_theta", 10000)));
  return RotaryOf(config, scaling, theta, channels);
}

Rotary RotaryOf(const Config& config, const Config& scaling, double theta, int64_t channels) {
  // Later pairs must have lower frequencies, and YaRN divides by the base's logarithm.
  if (theta <= 1) {
    config.Refuse(
        config.Has("compress_rope_theta") ? "rope_theta or compress_rope_theta" : "rope_theta",
        fmt::format("is {:g}, but should be above 1. Correct it or download the file again.",
                    theta));
  }
  const std::string type = TypeOf(scaling);
  const double trained = scaling.Positive("original_max_position_embeddings",
                                          config.Positive("max_position_embeddings"));

  Rotary rotary;
  SlowedShare slowed = [](double, double) { return 1; };
  if (type == "llama3") {
    slowed = Llama3Share(scaling);
  } else if (type == "yarn") {
    slowed = YarnShare(scaling, theta, static_cast<double>(channels), trained);
    rotary.scale = static_cast<float>(YarnScale(scaling, scaling.Positive("factor")));
  } else if (type != "default" && type != "linear") {
    scaling.Refuse("rope_type", fmt::format("is '{:.60}', which this version does not have. Use a "
                                            "checkpoint with default, linear, llama3 or yarn.",
                                            type));
  }
  const double factor = type == "default" ? 1 : scaling.Positive("factor");
  for (int64_t i = 0; i < channels / 2; ++i) {
    const auto pair = static_cast<double>(i);
    const double frequency = std::pow(theta, -2 * pair / static_cast<double>(channels));
    const double share =
        std::clamp(slowed(pair, trained * frequency / (2 * std::numbers::pi)), 0.0, 1.0);
    rotary.frequencies.push_back(static_cast<float>(frequency * (1 - share + share / factor)));
  }
  return rotary;
}

int64_t ReadRopeDim(const Config& config, std::string_view key, int64_t head_dim) {
  constexpr std::string_view kShare = "partial_rotary_factor";
  const Config scope = config.Has(kShare) ? config : ScalingOf(config);
  if (config.Has(key) || !scope.Has(kShare)) {
    return RequirePairs(config, key, config.Size({key}, head_dim));
  }
  const double share = std::min(scope.Positive(kShare), 1.0);
  return RequirePairs(scope, kShare, static_cast<int64_t>(share * static_cast<double>(head_dim)));
}

double YarnGrowthOfScores(const Config& config) {
  const Config scaling = ScalingOf(config);
  if (TypeOf(scaling) == "default") return 1;
  return Growth(ReadRate(scaling, "mscale_all_dim"), scaling.Positive("factor"));
}

double StretchedContext(const Config& config, int64_t max_positions) {
  const Config scaling = ScalingOf(config);
  if (TypeOf(scaling) != "yarn") return static_cast<double>(max_positions);
  return scaling.Positive("factor") *
         scaling.Positive("original_max_position_embeddings", max_positions);
}

}  // namespace ringlet::model
