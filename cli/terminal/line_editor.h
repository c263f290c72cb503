#pragma once

#include <memory>
#include <optional>
#include <string>

namespace ringlet::cli {

// Reads the user's messages with libedit. It holds the Terminal, which must be attached. Between
// messages nothing is echoed, and what is typed waits for the next one.
class LineEditor {
 public:
  explicit LineEditor(bool saves_history);
  ~LineEditor();

  // One message, which may have several lines. Empty if Ctrl-C discarded it, and unset after
  // Ctrl-D.
  std::optional<std::string> Read();

 private:
  class Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace ringlet::cli
