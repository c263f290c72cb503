#pragma once

namespace ringlet::inline core {

template <class Signature>
class FunctionRef;

// A callable that someone else keeps alive. Unlike std::function it never allocates.
template <class Result, class... Arguments>
class FunctionRef<Result(Arguments...)> {
 public:
  FunctionRef() = default;
  template <class Callable>
  FunctionRef(const Callable& callable)  // NOLINT(google-explicit-constructor): a lambda is one.
      : callable_(&callable), call_([](const void* erased, Arguments... arguments) {
          return (*static_cast<const Callable*>(erased))(arguments...);
        }) {}

  Result operator()(Arguments... arguments) const { return call_(callable_, arguments...); }

 private:
  const void* callable_ = nullptr;
  Result (*call_)(const void*, Arguments...) = nullptr;
};

}  // namespace ringlet::inline core
