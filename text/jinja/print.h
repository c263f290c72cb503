#pragma once

#include <optional>
#include <string_view>

#include "text/jinja/value.h"

namespace ringlet::text::jinja {

// Python's str() and repr(). Values that Python prints with an address are refused.
void AppendStr(const Value& value, StringBuilder& out);
void AppendRepr(const Value& value, StringBuilder& out);
Value Str(Budget& budget, const Value& value);

// Escapes for HTML, unless `value` is marked safe, and marks the result so.
Value Escape(Budget& budget, const Value& value);

struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  std::optional<std::string_view> indent;
  std::string_view item_separator = ", ";
  std::string_view key_separator = ": ";
};
Value ToJson(Budget& budget, const Value& value, const JsonStyle& style);

}  // namespace ringlet::text::jinja
