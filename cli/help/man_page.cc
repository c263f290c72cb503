#include <fmt/format.h>

#include "cli/help/command_help.h"
#include "core/os/host.h"

namespace ringlet::cli {
namespace {

constexpr const char* kManPageEnd = R"(.SH ENVIRONMENT
.TP
.BR RINGLET_API_KEY ", " RINGLET_CLUSTER_TOKEN
The secrets, if no flag gives them.
.TP
.BR HF_TOKEN ", " HF_HOME ", " HF_ENDPOINT
For downloads, as in Hugging Face's own tools.
.SH FILES
.TP
.I /etc/ringlet
The settings and secrets of the systemd units.
.TP
.I \(ti/.local/state/ringlet/chat_history
The messages that were typed into chat.
.SH EXIT STATUS
0 for success, 2 for bad usage or input, and 1 for any other failure.
.SH SEE ALSO
.I /usr/share/doc/ringlet/README.md
)";

// Left alone, roff would set dashes and quotes as prose, which cannot be pasted into a shell.
std::string Roff(std::string_view text) {
  std::string escaped = text.starts_with('.') ? "\\&" : "";
  for (const char c : text) {
    escaped += c == '\\'   ? "\\e"
               : c == '-'  ? "\\-"
               : c == '\'' ? "\\(aq"
               : c == '"'  ? "\\(dq"
               : c == '`'  ? "\\(ga"
               : c == '\n' ? " "
                           : std::string(1, c);
  }
  return escaped;
}

std::string RoffOfCommand(const CommandHelp& command) {
  std::string page = fmt::format("\\fB{}\\fR {}\n.PP\n{}\n", Roff(command.path),
                                 Roff(command.usage), Roff(command.description));
  for (const HelpSection& section : command.sections) {
    page += fmt::format(".SS {}\n", Roff(section.title));
    for (const HelpEntry& entry : section.entries) {
      page += fmt::format(
          ".TP\n\\fB{}\\fR{}\n{}\n", Roff(fmt::format("{}", fmt::join(entry.names, ", "))),
          entry.value.empty() ? "" : " \\fI" + Roff(entry.value) + "\\fR", Roff(entry.description));
    }
  }
  if (!command.examples.empty()) page += ".SS Examples\n";
  for (const auto& [purpose, line] : command.examples)
    page += fmt::format(".TP 2\n{}:\n\\fB{}\\fR\n", Roff(purpose), Roff(line));
  for (const CommandHelp& subcommand : command.subcommands)
    page += fmt::format(".SH {}\n{}", Roff(subcommand.path), RoffOfCommand(subcommand));
  return page;
}

}  // namespace

std::string FormatManPage(const CommandHelp& program) {
  return fmt::format(
      ".TH RINGLET 1 \"\" \"Ringlet {}\" \"User Commands\"\n.nh\n.ad l\n"
      ".SH NAME\nringlet \\- serve a language model across machines\n.SH SYNOPSIS\n{}{}",
      Version(), RoffOfCommand(program), kManPageEnd);
}

}  // namespace ringlet::cli
