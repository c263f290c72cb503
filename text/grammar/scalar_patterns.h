#pragma once

#include <optional>

#include "text/grammar/pattern.h"
#include "text/grammar/schema_parts.h"

// The strings and numbers that a schema allows. Each gives nothing if it allows none, and throws
// Unenforceable.
namespace ringlet::text {

// Without quotes or escapes.
std::optional<Pattern> StringPattern(const SchemaParts& schema);
std::optional<Pattern> NumberPattern(const SchemaParts& schema);

// Whether it has a keyword that those read.
bool LimitsStrings(const SchemaParts& schema);
bool LimitsNumbers(const SchemaParts& schema);

}  // namespace ringlet::text
