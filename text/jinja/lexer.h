#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ringlet::text::jinja {

struct Token {
  enum class Type { kText, kName, kSymbol, kString, kInteger, kFloat, kEnd };
  Type type;
  std::string text;  // Of a string, with escapes resolved. Delimiters of tags are symbols.
  int line;
};

// Applies whitespace control, with trim_blocks and lstrip_blocks, and drops comments. The last
// token is kEnd. If it throws InputError, `line` says where.
std::vector<Token> Tokenize(std::string_view source, int& line);

}  // namespace ringlet::text::jinja
