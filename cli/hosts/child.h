#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/clock.h"
#include "core/os/file.h"

namespace ringlet::cli {

// Another program, found on the PATH and given to no shell. It has a session of its own, and is
// killed with this object, or with the thread that made it however that ends.
class Child {
 public:
  static constexpr size_t kMostOutputBytes = 4 << 20;

  struct Options {
    std::vector<std::string> arguments;
    // "NAME=VALUE" replaces a variable, and "NAME" removes it.
    std::vector<std::string> environment;
    Descriptor input;  // If it is empty, Send writes to its standard input.
    std::function<void(const std::string& line)> on_error_line;
  };

  // Throws Error if it cannot be started.
  explicit Child(Options options);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  // A line of up to PIPE_BUF bytes is dropped whole if the pipe is full.
  void Send(std::string_view text);
  void CloseInput() { input_ = {}; }
  // For another Child's input.
  Descriptor TakeOutput();

  // Collects what it writes for up to `limit`. Once it has ended, returns its status as a shell
  // would give it.
  std::optional<int> Wait(Duration limit);

  const std::string& output() const { return output_; }
  const std::string& last_error_line() const { return last_error_line_; }

 private:
  // Returns whether there was any.
  bool Drain();
  void EndErrorLine();

  std::function<void(const std::string&)> on_error_line_;
  pid_t pid_ = -1;
  std::optional<int> status_;
  Descriptor input_;
  Descriptor output_pipe_;
  Descriptor error_pipe_;
  std::string output_;
  std::string error_line_;
  std::string last_error_line_;
};

}  // namespace ringlet::cli
