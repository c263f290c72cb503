#pragma once

#include <span>

#include "text/jinja/arguments.h"

namespace ringlet::text::jinja {

// The filters that go through the items of a value.
std::span<const Builtin> SequenceFilters();

}  // namespace ringlet::text::jinja
