#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

namespace ringlet::model {

// The names of the presets and of the formats, for help and errors.
std::string SynthPresets();
std::string SynthFormats();

struct SynthModel {
  std::string config_json;
  bool csf_container = false;  // MXFP4 scales are compressed, which the config does not say.
};

// A preset in one of the formats, or by default in that of the model it imitates. Throws InputError
// for an unknown name.
SynthModel SynthPreset(std::string_view preset, std::string_view format = "");

// The slice, with all of the published model's layers and experts. It is for timing, not writing.
SynthModel WholeDeepseekV41();

// Writes a checkpoint with random weights in the published layout of its config, a small tokenizer
// and a chat template. Refuses a folder that already holds files. Returns the bytes of weights.
int64_t WriteSyntheticModel(const SynthModel& synth, uint64_t seed,
                            const std::filesystem::path& folder);

}  // namespace ringlet::model
