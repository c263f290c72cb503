#pragma once

#include <stdexcept>
#include <string>
#include <utility>

#include <fmt/core.h>

#include "core/check.h"

namespace ringlet::inline core {

// A failure that is neither a bug nor the user's doing: a lost peer, a full disk. The message is
// shown as it stands, so it names the cause and, where there is one, the remedy.
class Error : public std::runtime_error {
 public:
  template <class... Args>
  explicit Error(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

// Bad usage or input: trying again cannot help. Commands exit with 2.
class InputError : public Error {
 public:
  using Error::Error;
};

// The text of an errno value.
std::string ErrnoText(int number);

}  // namespace ringlet::inline core
