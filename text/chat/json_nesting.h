#pragma once

#include <cstdint>

namespace ringlet::text {

// Follows JSON's strings and brackets byte by byte. It checks nothing.
struct JsonNesting {
  int64_t depth = 0;
  bool in_string = false;
  bool escaped = false;

  void Take(char byte) {
    if (in_string) {
      in_string = escaped || byte != '"';
      escaped = !escaped && byte == '\\';
      return;
    }
    in_string = byte == '"';
    if (byte == '{' || byte == '[') ++depth;
    if (byte == '}' || byte == ']') --depth;
  }
};

}  // namespace ringlet::text
