#include "text/jinja/arguments.h"

#include <algorithm>

namespace ringlet::text::jinja {

void Arguments::BindTo(std::span<const std::string_view> names, size_t required,
                       std::span<std::optional<Value>> bound) const {
  if (positional.size() > names.size()) {
    throw InputError("'{}' takes at most {} arguments, not {}", callee, names.size(),
                     positional.size());
  }
  std::ranges::copy(positional, bound.begin());
  for (const auto& [name, value] : named) {
    const size_t index = std::ranges::find(names, name.text()) - names.begin();
    if (index == names.size() || bound[index]) {
      throw InputError("'{}' got an unknown or repeated argument '{}'", callee, name.text());
    }
    bound[index] = value;
  }
  for (size_t i = 0; i < required; ++i) {
    if (!bound[i]) throw InputError("'{}' needs the argument '{}'", callee, names[i]);
  }
}

const Builtin* FindBuiltin(std::span<const Builtin> table, std::string_view name) {
  const auto found = std::ranges::find(table, name, &Builtin::name);
  return found == table.end() ? nullptr : &*found;
}

}  // namespace ringlet::text::jinja
