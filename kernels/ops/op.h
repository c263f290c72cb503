#pragma once

#include <functional>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "core/check.h"
#include "core/function_ref.h"

namespace ringlet::kernels {

// What the groups of one back end's operations have in common.
class OpTable {
 public:
  // Calls `run` once or, in a dry run, not at all.
  using Observer = std::function<void(std::string_view op, FunctionRef<void()> run)>;

  OpTable() = default;
  OpTable(const OpTable&) = delete;
  OpTable& operator=(const OpTable&) = delete;

  // Sends every kernel through `observer`. No graph is replayed from then on, unless it
  // `only_enqueues`: then what it adds is captured too, and a replay does not call it.
  void Observe(Observer observer, bool only_enqueues = false) {
    observer_ = std::move(observer);
    only_enqueues_ = only_enqueues;
  }
  bool observed() const { return observer_ != nullptr && !only_enqueues_; }
  // For an observer: the operation that was called, of which the observed one may be a part.
  std::string_view called() const { return called_; }

  // The operations that have neither a kernel nor parts. A finished back end has none.
  const std::vector<std::string_view>& unbound() const { return unbound_; }

 private:
  template <class Signature>
  friend class Op;

  Observer observer_;
  bool only_enqueues_ = false;
  std::string_view called_;
  bool in_kernel_ = false;  // The operations that a kernel uses are not observed apart from it.
  std::vector<std::string_view> unbound_;
};

template <class Signature>
class Op;

// One operation. It is called like a method, and runs the kernel that the back end has bound to it.
template <class... Arguments>
class Op<void(Arguments...)> {
 public:
  using Kernel = std::function<void(Arguments...)>;

  // Without `parts`, every back end must bind a kernel. With them it binds one only for speed.
  Op(OpTable* table, std::string_view name, Kernel parts = nullptr)
      : table_(*table), name_(name), kernel_(std::move(parts)) {
    if (!kernel_) table_.unbound_.push_back(name);
  }
  Op(const Op&) = delete;
  Op& operator=(const Op&) = delete;

  void operator()(Arguments... arguments) const {
    RINGLET_CHECK(kernel_ != nullptr);
    if (!table_.observer_ || table_.in_kernel_) return kernel_(arguments...);
    const auto leave = [outer = table_.called_](OpTable* table) {
      table->called_ = outer;
      table->in_kernel_ = false;
    };
    const std::unique_ptr<OpTable, decltype(leave)> entered(&table_, leave);
    if (table_.called_.empty()) table_.called_ = name_;
    if (!bound_) return kernel_(arguments...);
    table_.in_kernel_ = true;
    table_.observer_(name_, [&] { kernel_(arguments...); });
  }

  std::string_view name() const { return name_; }

  // Replaces the kernel.
  void Bind(Kernel kernel) {
    kernel_ = std::move(kernel);
    bound_ = true;
    std::erase(table_.unbound_, name_);
  }
  // `context` must outlive the operation. The kernel may take a TypedMatrix as a Matrix of floats.
  template <class Context, class... Taken>
  void Bind(void (*kernel)(Context&, Taken...), std::type_identity_t<Context>& context) {
    Bind([kernel, &context](Arguments... arguments) {
      kernel(context, static_cast<Taken>(arguments)...);
    });
  }

  // Binds `wrapper`, which is given the present kernel before the arguments.
  void Wrap(std::function<void(const Kernel&, Arguments...)> wrapper) {
    Bind(std::bind_front(std::move(wrapper), std::move(kernel_)));
  }

 private:
  OpTable& table_;
  std::string_view name_;
  Kernel kernel_;
  bool bound_ = false;
};

}  // namespace ringlet::kernels
