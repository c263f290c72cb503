#pragma once

#include <string_view>

#include "text/jinja/arguments.h"

namespace ringlet::text::jinja {

// Python's `format % values`, for %s, %r, %d and %%.
Value FormatPercent(Budget& budget, std::string_view format, const Value& values);
// Python's str.format, for {}, {0} and {name}.
Value FormatBraces(Budget& budget, std::string_view format, const Arguments& arguments);

}  // namespace ringlet::text::jinja
