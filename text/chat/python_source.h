#pragma once

#include <map>
#include <string>
#include <string_view>

namespace ringlet::text {

// What can be learned from the top level of a Python file without running it.
struct PythonSource {
  // Strings and whole numbers that are assigned as literals, earlier constants or sums of strings.
  // An entry of a dict is under "NAME[key]". Whatever is computed otherwise is left out.
  std::map<std::string, std::string> constants;
  // The text of each function.
  std::map<std::string, std::string> functions;
};

// Never fails: what it cannot read is missing from the result.
PythonSource ReadPythonSource(std::string_view text);

// Python's str.format, for fields that are plain names. Throws InputError for any other.
std::string FillPythonFields(std::string_view format,
                             const std::map<std::string, std::string>& fields);

}  // namespace ringlet::text
