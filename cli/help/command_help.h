#pragma once

#include <string>
#include <vector>

// The command line as plain data, read off CLI11's definitions, and the three things that are
// written from it. What is hidden there is not here.
namespace ringlet::cli {

// A flag, a positional argument or a subcommand.
struct HelpEntry {
  std::vector<std::string> names;    // With their dashes.
  std::string value;                 // Such as N or FILE. Empty for a switch.
  std::vector<std::string> choices;  // Empty if the values are not a fixed list.
  std::string description;           // With the default.
};

struct HelpSection {
  std::string title;
  std::vector<HelpEntry> entries;
};

struct HelpExample {
  std::string purpose;
  std::string command;
};

struct CommandHelp {
  std::string path;   // Such as "ringlet bench serve".
  std::string usage;  // What follows the path.
  std::string description;
  std::vector<HelpSection> sections;
  std::vector<HelpExample> examples;
  std::vector<CommandHelp> subcommands;
};

// For --help, in 80 columns.
std::string FormatHelp(const CommandHelp& command);
// ringlet(1) in roff, with every subcommand.
std::string FormatManPage(const CommandHelp& program);
// A script for bash to source.
std::string FormatBashCompletion(const CommandHelp& program);

}  // namespace ringlet::cli
