#pragma once

#include <dlfcn.h>

#include <string_view>

#include "core/error.h"

namespace ringlet::transport {

// A library that is opened at run time, and never closed: those of fabrics keep threads and hooks
// of their own. Failures throw Error, worded to follow a colon.
class SharedLibrary {
 public:
  // `name` is for messages, and must outlive this object.
  SharedLibrary(std::string_view name, const char* file, int scope)
      : name_(name), handle_(dlopen(file, RTLD_NOW | scope)) {
    if (handle_ == nullptr) throw Error("{} cannot be loaded ({})", name, dlerror());
  }

  template <class Function>
  void operator()(Function& function, const char* symbol) const {
    function = reinterpret_cast<Function>(dlsym(handle_, symbol));
    if (function == nullptr)
      throw Error("the installed {} is too old: it has no {}", name_, symbol);
  }

 private:
  std::string_view name_;
  void* handle_;
};

}  // namespace ringlet::transport
