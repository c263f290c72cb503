#pragma once

namespace ringlet::inline core {

[[noreturn]] void FailCheck(const char* condition, const char* file, int line);

}  // namespace ringlet::inline core

// Aborts on a bug, in every build. Never for input or peers, which get an Error.
#define RINGLET_CHECK(condition) \
  ((condition) ? void() : ::ringlet::FailCheck(#condition, __FILE__, __LINE__))
