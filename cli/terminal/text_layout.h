#pragma once

#include <string>
#include <string_view>

// Text for a terminal of 80 columns. A character is taken to fill one column. Control characters
// and bytes that are not UTF-8 become question marks, so text from a peer cannot move the cursor.
namespace ringlet::cli {

inline constexpr size_t kColumns = 80;

// Whole lines. The first begins with `lead` and the others with `indent`, which are ASCII and
// shorter than a line. They break at spaces, and within a word only if no line could hold it.
std::string Wrap(std::string_view text, std::string_view lead = "", std::string_view indent = "");

// With dots for its middle if it is longer than `columns`, which is at least 5.
std::string Elide(std::string_view text, size_t columns);

}  // namespace ringlet::cli
