#pragma once

#include <string_view>

#include "text/jinja/arguments.h"

namespace ringlet::text::jinja {

// Throws InputError if `name` is not supported.
const Builtin& RequireFilter(std::string_view name);

}  // namespace ringlet::text::jinja
