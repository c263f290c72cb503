#include <utility>

#include <fmt/format.h>

#include "cli/help/command_help.h"
#include "cli/terminal/text_layout.h"

namespace ringlet::cli {
namespace {

constexpr size_t kWidestLabel = 28;  // A longer one has a line to itself.

std::string LabelOf(const HelpEntry& entry) {
  return fmt::format("  {}{}{}", fmt::join(entry.names, ", "), entry.value.empty() ? "" : " ",
                     entry.value);
}

}  // namespace

std::string FormatHelp(const CommandHelp& command) {
  size_t width = 0;
  for (const HelpSection& section : command.sections) {
    for (const HelpEntry& entry : section.entries) {
      if (const size_t size = LabelOf(entry).size(); size <= kWidestLabel)
        width = std::max(width, size);
    }
  }
  const std::string indent(width + 2, ' ');
  std::string text =
      fmt::format("{}\nUsage: {} {}\n", Wrap(command.description), command.path, command.usage);
  for (const HelpSection& section : command.sections) {
    text += fmt::format("\n{}:\n", section.title);
    for (const HelpEntry& entry : section.entries) {
      std::string label = LabelOf(entry);
      if (label.size() > width) text += Wrap(std::exchange(label, ""), "", "    ");
      label.resize(indent.size(), ' ');
      text += Wrap(entry.description, label, indent);
    }
  }
  if (!command.examples.empty()) text += "\nExamples:\n";
  for (const auto& [purpose, line] : command.examples)
    text += fmt::format("  # {}\n  {}\n", purpose, line);
  if (!command.subcommands.empty())
    text += fmt::format("\n`{} COMMAND --help` has a command's flags.\n", command.path);
  return text;
}

}  // namespace ringlet::cli
