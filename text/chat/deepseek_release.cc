#include "text/chat/deepseek_release.h"

#include "core/field_error.h"
#include "core/json_file.h"
#include "core/os/file.h"
#include "core/units.h"
#include "text/chat/members.h"
#include "text/chat/reply_markup.h"
#include "text/jinja/python_json.h"

namespace ringlet::text {
namespace {

constexpr const char* kDsml = "｜DSML｜";

DeepseekRelease::Passage PassageAround(const std::string& field, const std::string& format,
                                       std::map<std::string, std::string> other_fields) {
  other_fields[field] = std::string(1, '\0');
  const std::string text = FillPythonFields(format, other_fields);
  const size_t at = text.find('\0');
  if (at == std::string::npos || at != text.rfind('\0')) {
    throw InputError("it does not have the placeholder {{{}}} exactly once", field);
  }
  return {text.substr(0, at), text.substr(at + 1)};
}

DeepseekRelease ReleaseOf(const PythonSource& source) {
  const auto has = [&](const std::string& name) { return source.constants.contains(name); };
  const auto constant = [&](const std::string& name) {
    if (!has(name)) throw InputError("it does not set {} to a plain string or number", name);
    return source.constants.at(name);
  };
  DeepseekRelease release;
  release.v32 = has("TOOLS_SYSTEM_TEMPLATE") && !has("TOOLS_TEMPLATE");
  release.v41 = !release.v32 && has("SYSTEM_SP_TOKEN");
  release.passes_over_results = PassesOverResults(source).value_or(false);
  const std::string block = release.v32 ? "function_calls" : constant("tool_calls_block_name");
  const std::string call = release.v41 ? constant("tool_call_tag_name") : "invoke";
  const std::string argument = release.v41 ? constant("tool_parameter_tag_name") : "parameter";
  release.block_tag = kDsml + block;
  release.call_tag = kDsml + call;
  release.argument_tag = kDsml + argument;
  release.tools = PassageAround("tool_schemas",
                                constant(release.v32 ? "TOOLS_SYSTEM_TEMPLATE" : "TOOLS_TEMPLATE"),
                                {{"dsml_token", kDsml},
                                 {"tc_block_name", block},
                                 {"tool_call_tag_name", call},
                                 {"tool_parameter_tag_name", argument},
                                 {"thinking_start_token", std::string(kThinkOpen)},
                                 {"thinking_end_token", std::string(kThinkClose)}});
  release.response_format = PassageAround("schema", constant("response_format_template"), {});
  if (release.v32) return release;
  if (release.v41) release.effort_passage = constant("REASONING_EFFORT_TEMPLATE");
  if (release.v41 || has("DEFAULT_REASONING_EFFORT")) {
    const char* table = release.v41 ? "REASONING_EFFORT_MAPPINGS" : "REASONING_EFFORT_PROMPTS";
    for (const char* level : {"low", "high", "max"}) {
      release.efforts[level] = constant(fmt::format("{}[{}]", table, level));
    }
    release.default_effort = constant("DEFAULT_REASONING_EFFORT");
  } else {
    release.efforts = {{"low", ""}, {"high", ""}, {"max", constant("REASONING_EFFORT_MAX")}};
    release.default_effort = "high";
  }
  if (!release.efforts.contains(release.default_effort)) {
    throw InputError("its DEFAULT_REASONING_EFFORT is not low, high or max");
  }
  release.Effort(nullptr);  // So that an unknown placeholder shows now, and not at some request.
  return release;
}

}  // namespace

// No constant marks it, but its search for the last user message looks inside that message.
std::optional<bool> PassesOverResults(const PythonSource& encoder) {
  const auto search = encoder.functions.find("find_last_user_index");
  if (search == encoder.functions.end()) return std::nullopt;
  return search->second.find("content_blocks") != std::string::npos;
}

DeepseekRelease DeepseekRelease::Read(const std::filesystem::path& encoder) {
  const std::string text = ReadFile(encoder, kMiB);
  RefuseLfsPointer(text, encoder);
  try {
    return ReleaseOf(ReadPythonSource(text));
  } catch (const InputError& error) {
    throw InputError("{} is not a DeepSeek encoder that Ringlet can follow: {}.", encoder.string(),
                     error.what());
  }
}

std::string DeepseekRelease::Effort(const nlohmann::ordered_json& effort) const {
  if (effort.is_number() && !v41) {
    throw FieldError("reasoning_effort",
                     "cannot be a number for this model. Give low, high or max.");
  }
  std::string level = TextOf(effort);
  if (level == "minimal") level = "low";
  if (level == "medium" || level == "xhigh") level = "high";
  const std::string value = effort.is_number()
                                ? PythonJson(effort)
                                : efforts.at(efforts.contains(level) ? level : default_effort);
  return v41 ? FillPythonFields(effort_passage, {{"budget", value}}) : value;
}

}  // namespace ringlet::text
