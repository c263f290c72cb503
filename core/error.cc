#include "core/error.h"

#include <cstdio>
#include <cstdlib>
#include <system_error>

namespace ringlet::inline core {

std::string ErrnoText(int number) { return std::generic_category().message(number); }

void FailCheck(const char* condition, const char* file, int line) {
  fmt::print(stderr, "ringlet: bug at {}:{}: expected {}. Please report this.\n", file, line,
             condition);
  std::abort();
}

}  // namespace ringlet::inline core
