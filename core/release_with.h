#pragma once

#include <memory>

namespace ringlet::inline core {

template <auto Release>
struct ReleaseWith {
  void operator()(auto* handle) const noexcept { Release(handle); }
};

// A C library's handle, with the function that frees it.
template <class T, auto Release>
using Owned = std::unique_ptr<T, ReleaseWith<Release>>;

}  // namespace ringlet::inline core
