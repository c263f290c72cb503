#pragma once

#include <string_view>

#include "text/jinja/value.h"

namespace ringlet::text::jinja {

// `operation` is +, -, *, /, //, % or **. Integers that leave int64_t are an error.
Value Calculate(Budget& budget, std::string_view operation, const Value& left, const Value& right);
Value Negate(const Value& value);

}  // namespace ringlet::text::jinja
