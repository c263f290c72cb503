#include "cli/vllm_flags.h"

#include <algorithm>
#include <filesystem>

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "cli/speculative_config.h"
#include "cli/vllm_table.h"
#include "core/error.h"
#include "core/log.h"

namespace ringlet::cli {
namespace {

using FlagJson = nlohmann::ordered_json;
using Takes = VllmFlag::Takes;

constexpr size_t kMaxDottedKeys = 16;

// "--name.key=value", or the same with one dash or with parts left out.
struct SpelledFlag {
  explicit SpelledFlag(const std::string& argument) {
    const size_t equals = argument.find('=');
    if (equals != std::string::npos) value = argument.substr(equals + 1);
    const std::string spelled =
        argument.substr(0, equals).substr(argument.starts_with("--") ? 2 : 1);
    name = spelled.substr(0, spelled.find('.'));
    keys = spelled.substr(name.size());
    std::ranges::replace(name, '_', '-');
    if (name.size() == 2 && name[0] == 'O') value = std::exchange(name, "O").substr(1);
  }

  std::string name;
  std::string keys;  // Each after a dot.
  std::optional<std::string> value;
};

bool IsFlag(const std::string& argument) {
  const size_t start = argument.find_first_not_of('-');
  return (start == 1 || start == 2) && std::isalpha(static_cast<uint8_t>(argument[start])) != 0;
}

// A folder, or a name of the form owner/model.
bool MayBeModel(const std::string& word) {
  std::error_code ignored;
  return std::filesystem::exists(word, ignored) || word.find('/') != std::string::npos;
}

FlagJson JsonOrText(const std::string& text) {
  FlagJson value = FlagJson::parse(text, nullptr, /*allow_exceptions=*/false);
  return value.is_discarded() ? FlagJson(text) : value;
}

// A key that ends in + adds to a list.
void SetDotted(const SpelledFlag& flag, FlagJson& object) {
  if (!flag.value || std::cmp_greater(std::ranges::count(flag.keys, '.'), kMaxDottedKeys))
    throw InputError("--{}{} needs a value, and at most {} keys.", flag.name, flag.keys,
                     kMaxDottedKeys);
  const bool appends = flag.keys.ends_with('+');
  FlagJson* at = &object;
  for (std::string rest = flag.keys.substr(0, flag.keys.size() - appends); !rest.empty();) {
    const std::string key = rest.substr(1, rest.find('.', 1) - 1);
    if (!at->is_object()) *at = FlagJson::object();
    at = &(*at)[key];
    rest.erase(0, 1 + key.size());
  }
  if (appends && !at->is_array()) *at = FlagJson::array();
  (appends ? at->emplace_back() : *at) = JsonOrText(*flag.value);
}

// Gives each flag that has dotted keys one JSON object, after all the rest.
std::vector<std::string> JoinDotted(const std::vector<std::string>& arguments) {
  FlagJson objects = FlagJson::object();
  for (const std::string& argument : arguments) {
    if (IsFlag(argument) && !SpelledFlag(argument).keys.empty())
      objects[SpelledFlag(argument).name];
  }
  std::vector<std::string> joined;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (!IsFlag(arguments[i]) || !objects.contains(SpelledFlag(arguments[i]).name)) {
      joined.push_back(arguments[i]);
      continue;
    }
    SpelledFlag flag(arguments[i]);
    if (!flag.value && i + 1 < arguments.size()) flag.value = arguments[++i];
    FlagJson& object = objects[flag.name];
    if (!flag.keys.empty()) {
      SetDotted(flag, object);
    } else if (const FlagJson whole = JsonOrText(flag.value.value_or("")); whole.is_object()) {
      object.merge_patch(whole);
    } else {
      throw InputError("--{} is not a JSON object. Write it as one, quotes and all.", flag.name);
    }
  }
  for (const auto& [name, object] : objects.items()) {
    joined.push_back(fmt::format("--{}={}", name,
                                 object.dump(-1, ' ', false, FlagJson::error_handler_t::replace)));
  }
  return joined;
}

// For the few flags whose values the table cannot list. Empty if there is nothing against it.
std::string Objection(const std::string& name, const std::string& value) {
  const auto object = [&](std::string_view remedy) {
    return fmt::format("--{} {} is not supported. {}", name, value, remedy);
  };
  if (name == "load-format" && value == "dummy")
    return object("`ringlet synth` writes random weights.");
  if (name == "dtype" && HasWord("half float16", value)) return object("Use auto, which is BF16.");
  if (name == "kv-cache-dtype" && HasWord("fp8_e5m2 fp8_inc", value))
    return object("Use fp8, which is E4M3.");
  if (name == "limit-mm-per-prompt") {
    const FlagJson limits = JsonOrText(value);
    if (std::any_of(limits.begin(), limits.end(), [](const FlagJson& most) { return most != 0; }))
      return object("Ringlet takes only text. Leave it out.");
  }
  try {
    if (name == "speculative-config") ParseSpeculativeConfig(value);
  } catch (const InputError& error) {
    return error.what();
  }
  return {};
}

}  // namespace

std::vector<std::string> VllmFlags::Translate(const std::vector<std::string>& given) {
  const std::vector<std::string> arguments = JoinDotted(given);
  // Otherwise the word after a list's first value may be the model.
  const bool has_model = std::ranges::any_of(arguments, [&](const std::string& argument) {
    return IsFlag(argument) ? SpelledFlag(argument).name == "model" : &argument == arguments.data();
  });
  std::vector<std::string> own;
  for (auto next = arguments.begin(); next != arguments.end();) {
    const std::string& argument = *next++;
    if (!IsFlag(argument)) {
      own.push_back(argument);
      continue;
    }
    SpelledFlag flag(argument);
    const auto has_more = [&] { return next != arguments.end() && !IsFlag(*next); };
    if (flag.name.starts_with("no-") && FindVllmFlag(flag.name.substr(3)) != nullptr) {
      flag.name.erase(0, 3);
      flag.value = "false";
    }
    const VllmFlag* row = FindVllmFlag(flag.name);
    if (row == nullptr && !HasWord("api-key kv-cache-dtype model speculative-config", flag.name)) {
      const std::string dashes = argument.starts_with("--") ? "--" : "-";
      own.push_back(dashes + flag.name + (flag.value ? "=" + *flag.value : ""));
      continue;
    }
    if (!flag.value && row != nullptr && row->takes == Takes::kNothing) flag.value = "true";
    if (!flag.value && next == arguments.end()) throw InputError("{} needs a value.", argument);
    const std::string value = flag.value ? *flag.value : *next++;
    const std::optional<std::string> name = Sort(flag.name, value);
    if (name == "model") {
      own.insert(own.begin(), value);
    } else if (name) {
      own.insert(own.end(), {"--" + *name, value});
    }
    const bool is_list = row != nullptr ? row->takes == Takes::kValues : flag.name == "api-key";
    for (; is_list && has_more() && (has_model || !MayBeModel(*next)); ++next) {
      if (name) own.insert(own.end(), {"--" + *name, *next});
    }
  }
  return own;
}

std::optional<std::string> VllmFlags::Sort(const std::string& name, const std::string& value) {
  const VllmFlag* row = FindVllmFlag(name);
  std::string own(row != nullptr && !row->own_name.empty() ? row->own_name : name);
  const std::string spelled = (name.size() <= 3 && name != "uds" ? "-" : "--") + name;
  if (std::string objection = Objection(own, value); !objection.empty()) {
    refused_.push_back(std::move(objection));
  } else if (row != nullptr && (row->needless == "*" || HasWord(row->needless, value))) {
    needless_.push_back(spelled);
  } else if (row != nullptr && !row->remedy.empty()) {  // Its value may be a secret.
    refused_.push_back(fmt::format("{} is not supported. {}", spelled, row->remedy));
  } else {
    return own;
  }
  return std::nullopt;
}

void VllmFlags::CheckRefused() const {
  if (!refused_.empty()) throw InputError("{}", fmt::join(refused_, " "));
}

void VllmFlags::LogNeedless() const {
  if (!needless_.empty())
    LogInfo("These flags of vLLM's are not needed, and are ignored: {}", fmt::join(needless_, " "));
}

}  // namespace ringlet::cli
