#pragma once

#include <string>
#include <utility>

#include "core/error.h"

namespace ringlet::inline core {

// Bad input in one field of a request. The message begins with the field's path.
class FieldError : public InputError {
 public:
  template <class... Args>
  FieldError(const std::string& field, fmt::format_string<Args...> rest, Args&&... args)
      : InputError("{} {}", field, fmt::format(rest, std::forward<Args>(args)...)), field_(field) {}

  // Such as "messages[2].content".
  const std::string& field() const { return field_; }

 private:
  std::string field_;
};

}  // namespace ringlet::inline core
