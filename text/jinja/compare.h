#pragma once

#include <compare>
#include <string_view>

#include "text/jinja/value.h"

namespace ringlet::text::jinja {

bool Equal(Budget& budget, const Value& left, const Value& right);
// Throws InputError where Python has no order.
std::partial_ordering Order(Budget& budget, const Value& left, const Value& right);
// `relation` is ==, !=, <, <=, >, >=, in or "not in".
bool Compare(Budget& budget, std::string_view relation, const Value& left, const Value& right);

}  // namespace ringlet::text::jinja
