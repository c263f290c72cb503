#pragma once

namespace ringlet::cli {

// Runs the command that the arguments name. Returns the exit status, or throws.
int RunCommandLine(int argc, char** argv);

}  // namespace ringlet::cli
