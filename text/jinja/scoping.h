#pragma once

#include "text/jinja/syntax.h"

namespace ringlet::text::jinja {

// Fills in Block::hidden. If a scope's first mention of a variable sets it, outside any `if`, and
// no enclosing scope mentions it, Jinja never looks at the input of that name: a loop or macro that
// reads the variable before it is set finds it undefined.
void FindHiddenVariables(Block& root);

}  // namespace ringlet::text::jinja
