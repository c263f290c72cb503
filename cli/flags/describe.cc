#include "cli/flags/describe.h"

#include <fmt/format.h>

#include "cli/config_file.h"
#include "cli/help/spelling.h"
#include "cli/help/topics.h"
#include "cli/vllm_table.h"

namespace ringlet::cli {
namespace {

std::vector<const CLI::App*> ShownSubcommands(const CLI::App& command) {
  return command.get_subcommands([](const CLI::App* each) { return !each->get_group().empty(); });
}

std::vector<const CLI::Option*> ShownOptions(const CLI::App& command) {
  return command.get_options([](const CLI::Option* each) { return !each->get_group().empty(); });
}

std::string PathOf(const CLI::App& command) {
  const CLI::App* parent = command.get_parent();
  return parent == nullptr ? command.get_name() : PathOf(*parent) + " " + command.get_name();
}

// CLI11 gives a type as "TEXT", "INT:INT in [1 - 64]" or "TEXT:{auto,cpu}".
void DescribeValue(const CLI::Option& option, HelpEntry& entry) {
  const std::string type = option.get_type_name();
  const std::string kind = type.substr(0, type.find(':'));
  const std::string& name = entry.names.back();
  if (const size_t open = type.find('{'); open != std::string::npos) {
    entry.choices = SplitAtCommas(type.substr(open + 1, type.find('}') - open - 1));
    entry.value = fmt::format("{}", fmt::join(entry.choices, "|"));
  } else if (kind == "INT" || kind == "UINT") {
    entry.value = "N";
  } else if (kind == "FLOAT") {
    entry.value = "X";
  } else {
    entry.value = name.ends_with("file") ? "FILE" : kind;
  }
  if (option.get_items_expected_max() > 1)
    entry.value += option.get_delimiter() == ',' ? ",..." : "...";
}

HelpEntry DescribeOption(const CLI::Option& option) {
  HelpEntry entry{.description = option.get_description()};
  for (const std::string& name : option.get_snames()) entry.names.push_back("-" + name);
  for (const std::string& name : option.get_lnames()) entry.names.push_back("--" + name);
  if (entry.names.empty()) {
    entry.names = {option.get_name()};
  } else if (option.get_items_expected_max() > 0) {
    DescribeValue(option, entry);
    std::string preset = option.get_default_str();
    if (preset.starts_with('[')) preset = preset.substr(1, preset.size() - 2);
    if (option.get_required()) preset = "required";
    if (!preset.empty() && preset != "{}") entry.description += fmt::format(" [{}]", preset);
  }
  return entry;
}

void AddSections(std::span<const HelpTopic> topics, std::vector<HelpEntry> entries,
                 std::vector<HelpSection>& sections) {
  for (const HelpTopic& topic : topics) {
    const auto rest = std::ranges::stable_partition(entries, [&](const HelpEntry& entry) {
      return topic.names.empty() || HasWord(topic.names, entry.names.front());
    });
    if (rest.begin() == entries.begin()) continue;
    sections.push_back({std::string(topic.title), {entries.begin(), rest.begin()}});
    entries.erase(entries.begin(), rest.begin());
  }
}

}  // namespace

CommandHelp Describe(const CLI::App& command) {
  CommandHelp help{.path = PathOf(command), .description = command.get_description()};
  help.examples = ExamplesOf(help.path);
  std::vector<HelpEntry> arguments, subcommands, flags;
  for (const CLI::Option* option : ShownOptions(command)) {
    (option->nonpositional() ? flags : arguments).push_back(DescribeOption(*option));
    if (option->nonpositional()) continue;
    help.usage +=
        option->get_required() ? option->get_name() + " " : "[" + option->get_name() + "] ";
  }
  for (const CLI::App* subcommand : ShownSubcommands(command)) {
    subcommands.push_back({{subcommand->get_name()}, "", {}, subcommand->get_description()});
    help.subcommands.push_back(Describe(*subcommand));
  }
  const bool is_program = command.get_parent() == nullptr;
  if (!subcommands.empty()) help.usage.insert(0, is_program ? "COMMAND " : "[COMMAND] ");
  help.usage += "[FLAGS]";
  if (!arguments.empty()) help.sections.push_back({"Arguments", std::move(arguments)});
  if (!is_program && !subcommands.empty()) help.sections.push_back({"Commands", subcommands});
  if (is_program) AddSections(CommandTopics(), std::move(subcommands), help.sections);
  AddSections(FlagTopics(), std::move(flags), help.sections);
  return help;
}

std::vector<std::string> FlagNames(const CLI::App& command) {
  std::vector<std::string> names;
  for (const CLI::Option* option : ShownOptions(command)) {
    for (const std::string& name : option->get_lnames()) names.push_back("--" + name);
  }
  return names;
}

std::string ExplainParseError(const CLI::App& program, const CLI::ParseError& error) {
  const CLI::App* chosen = &program;
  while (!chosen->get_subcommands().empty()) chosen = chosen->get_subcommands().front();
  std::vector<std::string> flags = FlagNames(*chosen), commands;
  if (chosen->get_parent() == &program && HasWord("serve coordinator", chosen->get_name()))
    flags.emplace_back("--tensor-parallel-size");  // vLLM's, which is translated before the parse.
  for (const CLI::App* each : ShownSubcommands(*chosen)) commands.push_back(each->get_name());

  const std::vector<std::string> unknown = program.remaining(/*recurse=*/true);
  // All that follows a mistyped command is unknown too, and may hold a secret.
  if (chosen == &program && !unknown.empty() && !unknown.front().starts_with('-')) {
    return fmt::format("`{}` is not a command.{} See `ringlet --help`.", unknown.front(),
                       DidYouMean(unknown.front(), commands));
  }
  std::string guesses;
  for (const std::string& word : unknown) {
    if (word.starts_with('-')) guesses += DidYouMean(word.substr(0, word.find('=')), flags);
  }
  return fmt::format("{}.{} See `{} --help`.", error.what(), guesses, PathOf(*chosen));
}

}  // namespace ringlet::cli
