#include "cli/flags/config_flag.h"

#include <functional>
#include <set>

#include "cli/config_file.h"
#include "cli/flags/describe.h"
#include "cli/help/spelling.h"
#include "core/error.h"

namespace ringlet::cli {
namespace {

void Apply(const Setting& setting, CLI::Option& option) {
  const std::vector<std::string> values = setting.Values(option.get_items_expected_max() > 1);
  try {
    for (const std::string& value : values) {
      const bool is_switch = option.get_items_expected_max() == 0;
      option.add_result(is_switch ? option.get_flag_value(setting.name, value) : value);
    }
    if (!values.empty()) option.run_callback();
  } catch (const CLI::Error& error) {
    throw InputError("{}: {}.", setting.place, error.what());
  }
}

std::vector<std::string> KeysOf(const CLI::App& app, const CLI::App* lender) {
  std::set<std::string> keys;
  for (const CLI::App* command : {&app, lender != nullptr ? lender : &app}) {
    for (const std::string& flag : FlagNames(*command)) keys.insert(flag.substr(2));
  }
  if (app.get_option_no_throw("MODEL") != nullptr) keys.insert("model");
  return {keys.begin(), keys.end()};
}

// CLI11 calls this before it looks for required options, so the file can give those too.
void ApplyConfigFile(CLI::App& app, VllmFlags* vllm, const CLI::App* lender,
                     const std::string& path) {
  std::set<const CLI::Option*> overridden;
  for (const CLI::Option* option : app.get_options()) {
    if (option->count() == 0) continue;
    overridden.insert(option);
    for (const CLI::Option* rival : option->get_excludes()) overridden.insert(rival);
  }
  const auto is_lenders = [&](const std::string& name) {
    return lender != nullptr && lender->get_option_no_throw("--" + name) != nullptr &&
           app.get_option_no_throw("--" + name) == nullptr;
  };
  for (Setting& setting : ReadConfigFile(path)) {
    if (is_lenders(setting.name)) continue;
    const CLI::Option* same = app.get_option_no_throw("--" + setting.name);
    if (vllm != nullptr && !overridden.contains(same) && !setting.texts.empty()) {
      const std::optional<std::string> own =
          vllm->Sort(setting.name, setting.Values(false).front());
      if (!own || is_lenders(*own)) continue;
      setting.name = *own;
    }
    CLI::Option* option = app.get_option_no_throw("--" + setting.name);
    if (option == nullptr && setting.name == "model") option = app.get_option_no_throw("MODEL");
    if (option == nullptr || setting.name == "config" || setting.name == "help") {
      throw InputError("{}: `{}` is not a setting of this command.{} See `ringlet {} --help`.",
                       setting.place, setting.name, DidYouMean(setting.name, KeysOf(app, lender)),
                       app.get_name());
    }
    if (!overridden.contains(option)) Apply(setting, *option);
  }
}

}  // namespace

void AddConfigFile(CLI::App& app, VllmFlags* vllm, const CLI::App* lender) {
  app.add_option_function<std::string>(
         "--config", std::bind_front(ApplyConfigFile, std::ref(app), vllm, lender),
         "A YAML file of `flag: value` lines, which the command line overrides")
      ->type_name("FILE");
}

}  // namespace ringlet::cli
