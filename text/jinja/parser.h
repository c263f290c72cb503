#pragma once

#include <string_view>

#include "text/jinja/syntax.h"

namespace ringlet::text::jinja {

// If it throws InputError, `line` says where. Filters and tests are looked up only when they run,
// so one that is not supported does no harm in a branch that is not taken.
Block ParseTemplate(std::string_view source, int& line);

}  // namespace ringlet::text::jinja
