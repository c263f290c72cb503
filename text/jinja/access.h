#pragma once

#include <cstdint>

#include "text/jinja/value.h"

namespace ringlet::text::jinja {

// `value.name` prefers an attribute and `value[key]` an item, but each falls back on the other and
// then on Undefined. So `schema.items` is a method even if there is such a key.
Value GetAttribute(Budget& budget, const Value& value, const Value& name);
Value GetItem(Budget& budget, const Value& value, const Value& key);
// A bound that is left out is None.
Value Slice(Budget& budget, const Value& value, const Value& start, const Value& stop,
            const Value& step);

int64_t Length(Budget& budget, const Value& value);
// The list of what iterating over `value` gives. Uses up a generator.
Value Iterate(Budget& budget, const Value& value);
// The list of a dict's (key, value) tuples.
Value Entries(Budget& budget, const Value& dict);

}  // namespace ringlet::text::jinja
