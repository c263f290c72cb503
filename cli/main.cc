#include <cstdio>

#include "cli/flags/command_line.h"
#include "core/error.h"
#include "proto/resolver.h"

int main(int argc, char** argv) {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);  // Scripts wait for lines through a pipe.
  ringlet::proto::UseSystemResolver();
  try {
    return ringlet::cli::RunCommandLine(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "ringlet: %s\n", error.what());
    return dynamic_cast<const ringlet::InputError*>(&error) != nullptr ? 2 : 1;
  }
}
