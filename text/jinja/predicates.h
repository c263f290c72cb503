#pragma once

#include <string_view>

#include "text/jinja/arguments.h"

namespace ringlet::text::jinja {

// Jinja's tests, as in `x is defined`. Throws InputError if `name` is not supported.
bool ApplyTest(Budget& budget, std::string_view name, const Value& value,
               const Arguments& arguments);

}  // namespace ringlet::text::jinja
