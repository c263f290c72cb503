#pragma once

#include <array>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "text/jinja/value.h"

namespace ringlet::text::jinja {

// Of one call. Those of a filter, test or method leave out the value that it applies to.
struct Arguments {
  // Matches them to the parameters `names`, of which the first `required` must be given.
  template <size_t N>
  std::array<std::optional<Value>, N> Bind(const std::string_view (&names)[N],
                                           size_t required = 0) const {
    std::array<std::optional<Value>, N> bound;
    BindTo(names, required, bound);
    return bound;
  }
  void ExpectNone() const { BindTo({}, 0, {}); }
  void BindTo(std::span<const std::string_view> names, size_t required,
              std::span<std::optional<Value>> bound) const;

  std::string_view callee;
  std::vector<Value> positional;
  std::vector<std::pair<Value, Value>> named;
};

inline bool IsTrue(const std::optional<Value>& argument) { return argument && argument->IsTrue(); }
// Neither left out nor None.
inline bool IsGiven(const std::optional<Value>& argument) {
  return argument && !argument->is(Kind::kNone);
}

// A filter, test or method.
struct Builtin {
  std::string_view name;
  Value (*apply)(Budget& budget, const Value& self, const Arguments& arguments);
};
const Builtin* FindBuiltin(std::span<const Builtin> table, std::string_view name);

}  // namespace ringlet::text::jinja
