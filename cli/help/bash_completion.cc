#include <fmt/format.h>

#include "cli/help/command_help.h"

namespace ringlet::cli {
namespace {

// It needs nothing of the bash-completion package. With no word to offer, bash offers files.
constexpr const char* kCompletionScript =
    R"script(# Completion for ringlet(1), from `ringlet completion`.
_ringlet() {
  local word=${COMP_WORDS[COMP_CWORD]} flag=${COMP_WORDS[COMP_CWORD - 1]}
  local command=ringlet subcommands flags valued words i
  # bash makes three words of --flag=value.
  if [[ $word == = ]]; then word=; elif [[ $flag == = ]]; then flag=${COMP_WORDS[COMP_CWORD - 2]}; fi
  for ((i = 1; ; i++)); do
    case $command in
@COMMANDS@    esac
    if ((i >= COMP_CWORD)) || [[ " $subcommands " != *" ${COMP_WORDS[i]} "* ]]; then break; fi
    command+=" ${COMP_WORDS[i]}"
  done
  case "$command $flag" in
@CHOICES@    *)
      if [[ " $valued " == *" $flag "* ]]; then
        words=
      elif [[ $word == -* ]]; then
        words=$flags
      elif ((i == COMP_CWORD)); then
        words=$subcommands
      fi
      ;;
  esac
  # shellcheck disable=SC2207 # The words have no spaces or wildcards.
  COMPREPLY=($(compgen -W "${words:-}" -- "$word"))
}
complete -o default -F _ringlet ringlet
)script";

void AddCompletionCases(const CommandHelp& command, std::string& commands, std::string& choices) {
  std::vector<std::string> subcommands, flags, valued;
  for (const HelpSection& section : command.sections) {
    for (const HelpEntry& entry : section.entries) {
      for (const std::string& name : entry.names) {
        if (!name.starts_with("--")) continue;
        flags.push_back(name);
        if (!entry.choices.empty()) {
          choices += fmt::format("    '{} {}') words='{}' ;;\n", command.path, name,
                                 fmt::join(entry.choices, " "));
        } else if (!entry.value.empty()) {
          valued.push_back(name);
        }
      }
    }
  }
  for (const CommandHelp& subcommand : command.subcommands) {
    subcommands.push_back(subcommand.path.substr(command.path.size() + 1));
    AddCompletionCases(subcommand, commands, choices);
  }
  commands +=
      fmt::format("      '{}') subcommands='{}' flags='{}' valued='{}' ;;\n", command.path,
                  fmt::join(subcommands, " "), fmt::join(flags, " "), fmt::join(valued, " "));
}

}  // namespace

std::string FormatBashCompletion(const CommandHelp& program) {
  std::string commands, choices, script = kCompletionScript;
  AddCompletionCases(program, commands, choices);
  const auto fill = [&](std::string_view mark, const std::string& cases) {
    script.replace(script.find(mark), mark.size(), cases);
  };
  fill("@COMMANDS@", commands);
  fill("@CHOICES@", choices);
  return script;
}

}  // namespace ringlet::cli
