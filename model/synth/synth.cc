#include "model/synth/synth.h"

#include <cmath>
#include <map>
#include <set>
#include <vector>

#include "core/error.h"
#include "core/units.h"
#include "model/checkpoint/formats/announced.h"
#include "model/checkpoint/formats/random_part.h"
#include "model/checkpoint/layout.h"
#include "model/description.h"
#include "text/model_folder.h"
#include "text/tokenizer/small_tokenizer.h"

namespace ringlet::model {
namespace {

namespace fs = std::filesystem;

using Parts = std::map<std::string, RandomPart>;

// ChatML, with tools and thinking marked as Qwen3 marks them. A model with random weights never
// closes its reasoning, so thinking is off unless it is asked for.
constexpr std::string_view kChatTemplate = R"(
{%- if tools %}
  {{- '<|im_start|>system\nTools, for use inside <tool_call></tool_call>:' }}
  {%- for tool in tools %}{{ '\n' ~ tool.function | tojson }}{% endfor %}
  {{- '<|im_end|>\n' }}
{%- endif %}
{%- for message in messages %}
  {{- '<|im_start|>' ~ message.role ~ '\n' }}
  {%- if message.reasoning_content %}
    {{- '<think>\n' ~ message.reasoning_content ~ '\n</think>\n\n' }}
  {%- endif %}
  {{- message.content }}
  {%- for call in message.tool_calls or [] %}
    {{- '\n<tool_call>\n' }}
    {{- {'name': call.function.name, 'arguments': call.function.arguments} | tojson }}
    {{- '\n</tool_call>' }}
  {%- endfor %}
  {{- '<|im_end|>\n' }}
{%- endfor %}
{%- if add_generation_prompt %}
  {{- '<|im_start|>assistant\n' }}
  {%- if enable_thinking %}{{ '<think>\n' }}{% endif %}
{%- endif %}
)";

// Sized so that activations stay near 1 and routing depends on the token.
void SetSizeOfValues(const TensorSpec& spec, RandomMatrix& matrix) {
  const bool looked_up = spec.is_embedding() || spec.holding == Holding::kOnDisk;
  const auto is = [&](std::initializer_list<Role> roles) {
    return std::ranges::count(roles, spec.role) > 0;
  };
  if (is({Role::kQueryFilter, Role::kKeyFilter, Role::kValueFilter, Role::kEngramFilter})) {
    matrix.spread = 0.5F;
  } else if (spec.flat() && !is({Role::kHcFunction, Role::kDepthProjection})) {
    const bool centred = spec.less_one || is({Role::kLogRates, Role::kIndexNormBias});
    // With that bias, a recurrent state remembers dozens of tokens.
    matrix.centre = is({Role::kForgetBias}) ? -4 : centred ? 0 : 1;
    matrix.spread = 0.25F / std::sqrt(3.0F);
  } else {
    matrix.spread = 1 / std::sqrt(static_cast<float>(looked_up ? 8 : matrix.wanted.cols()));
  }
}

std::vector<RandomPart> PartsOf(const ModelDescription& model, const TensorSpec& spec,
                                const Spelling& spelling, uint64_t seed, std::string_view method) {
  const uint64_t stream = MixText(seed, spelling.name);
  if (spec.holding == Holding::kIndices) {
    const int64_t top_k = spelling.shape.back();
    const uint64_t experts = model.layers[spec.layer].experts.experts;
    return {PartOf<int64_t>(spelling.name, "I64", spelling.shape, 8, [=](int64_t i) {
      return static_cast<int64_t>((Mix(stream, i / top_k) % experts + i % top_k) % experts);
    })};
  }
  if (spec.holding == Holding::kConstants) {
    const auto table =
        std::ranges::find(model.engram->layers, spec.layer) - model.engram->layers.begin();
    return {PartOf<int64_t>(spelling.name, "I64", spelling.shape, 8,
                            [values = ConstantsOf(model.engram->hashing[table], spec.role)](
                                int64_t i) { return values[i]; })};
  }
  const quant::WeightFormat format =
      spec.transposed ? quant::Transposed(spec.format).value_or(spec.format) : spec.format;
  RandomMatrix matrix{.wanted = {spelling.name, spelling.shape, 0, spec.rows, format},
                      .stream = stream,
                      .method = method};
  SetSizeOfValues(spec, matrix);
  return RandomParts(matrix);
}

Parts AllParts(const Config& config, const ModelDescription& model, uint64_t seed) {
  const std::string method = config.Section({"quantization_config"}).Text({"quant_method"}, "");
  Parts parts;
  std::set<std::string_view> done;  // Several tensors of the description may share a stored one.
  for (const TensorSpec& spec : model.tensors) {
    const Spelling& spelling = CheckpointFormatOf(spec.format.encoding).needs_own_tensor
                                   ? *OwnSpelling(spec)
                                   : spec.spellings.front();
    if (!done.insert(spelling.name).second) continue;
    for (const RandomPart& part : PartsOf(model, spec, spelling, seed, method)) {
      parts[part.name] = part;
    }
  }
  return parts;
}

void CreateFolder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (!error) return;
  throw InputError("Cannot create {}: {}. Choose another folder.", folder.string(),
                   error.message());
}

void PrepareFolder(const fs::path& folder, int64_t bytes) {
  CreateFolder(folder);
  std::error_code error;
  if (!fs::is_empty(folder, error)) {
    throw InputError("{} already holds files. Choose a new or empty folder.", folder.string());
  }
  const auto available = static_cast<int64_t>(fs::space(folder, error).available);
  if (!error && available < bytes) {
    throw Error("The model takes {} and {} has {} free. Free some space or choose another folder.",
                FormatBytes(bytes), folder.string(), FormatBytes(available));
  }
}

void WriteParts(const Parts& parts, const fs::path& path) {
  std::map<std::string, StoredTensor> stored;
  for (const auto& [name, part] : parts) stored[name] = {part.dtype, part.shape, 0, part.bytes};
  OutputFile file(path);
  const std::string header = FormatSafetensorsHeader(stored);
  file.Append(std::as_bytes(std::span(header)));
  std::vector<std::byte> buffer(kMiB);
  for (const auto& [name, part] : parts) {
    for (int64_t offset = 0; offset < part.bytes; offset += kMiB) {
      const std::span chunk = std::span(buffer).first(std::min(kMiB, part.bytes - offset));
      part.fill(offset, chunk);
      file.Append(chunk);
    }
  }
  file.Commit();
}

void WriteContainer(const Parts& parts, const std::string& family, const fs::path& folder) {
  CreateFolder(folder / kCsfTensorFolder);
  WriteParts(parts, folder / kCsfTensorFolder / kSingleWeightsFile);
  std::map<std::string, std::string> source_names;
  for (const auto& [name, part] : parts) {
    source_names[name.substr(0, name.find(".mxfp4_csf_"))] = kSingleWeightsFile;
  }
  WriteCsfContainerFiles(folder, family, source_names);
}

}  // namespace

int64_t WriteSyntheticModel(const SynthModel& synth, uint64_t seed, const fs::path& folder) {
  const Config config = Config::Parse(synth.config_json, "config.json");
  ModelDescription model = Describe(config, /*with_drafter=*/ShipsDrafter(config));
  for (TensorSpec& spec : model.tensors) {
    if (synth.csf_container && spec.format.encoding == quant::Encoding::kMxfp4) {
      spec.format.encoding = quant::Encoding::kMxfp4Csf;
    }
  }
  const Parts parts = AllParts(config, model, seed);
  int64_t total = 0;
  for (const auto& [name, part] : parts) total += part.bytes;

  PrepareFolder(folder, total);
  const fs::path metadata = synth.csf_container ? folder / text::kMetadataFolder : folder;
  CreateFolder(metadata);
  if (synth.csf_container) {
    WriteContainer(parts, model.family, folder);
  } else {
    WriteParts(parts, folder / kSingleWeightsFile);
  }
  WriteFile(metadata / "tokenizer.json", text::SmallTokenizerJson(model.vocabulary));
  WriteFile(metadata / text::kChatTemplateFile, kChatTemplate);
  WriteFile(metadata / "config.json", synth.config_json);
  return total;
}

}  // namespace ringlet::model
