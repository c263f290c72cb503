#pragma once

#include <deque>
#include <optional>

#include "text/jinja/arguments.h"

namespace ringlet::text::jinja {

// The functions that every template can call, for one rendering.
class Globals {
 public:
  explicit Globals(Budget& budget) : budget_(budget) {}

  static std::optional<Value> Find(const Value& name);
  // `function` comes from Find.
  Value Call(const Value& function, const Arguments& arguments);

 private:
  Budget& budget_;
  std::deque<DictObject> namespaces_;
};

}  // namespace ringlet::text::jinja
