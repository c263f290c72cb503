#pragma once

#include <optional>

#include "text/jinja/arguments.h"

namespace ringlet::text::jinja {

// The bound method, if Python has one of that name, whether or not it is supported here. Those
// that would change `self` are Undefined, as in Jinja's immutable sandbox.
std::optional<Value> FindMethod(Budget& budget, const Value& self, const Value& name);
Value CallMethod(Budget& budget, const Value& self, std::string_view name,
                 const Arguments& arguments);

}  // namespace ringlet::text::jinja
