#pragma once

#include "model/description.h"

namespace ringlet::model {

// Reads `rope_theta` with `rope_scaling`, or `rope_parameters`: plain, linear, llama3 or yarn.
Rotary ReadRotary(const Config& config, int64_t channels);
// The same for a family that has its own place for the base and for the `scaling` section.
Rotary RotaryOf(const Config& config, const Config& scaling, double theta, int64_t channels);

// The channels of a head that get RoPE, from `key` or else from `partial_rotary_factor`.
int64_t ReadRopeDim(const Config& config, std::string_view key, int64_t head_dim);

// What YaRN's `mscale_all_dim` multiplies both queries and keys by.
double YarnGrowthOfScores(const Config& config);

// The positions that the scaled RoPE reaches. Qwen's makers have users add YaRN to config.json for
// a longer context, and leave `max_positions` as it was.
double StretchedContext(const Config& config, int64_t max_positions);

}  // namespace ringlet::model
