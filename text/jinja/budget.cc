#include "text/jinja/budget.h"

#include "core/error.h"

namespace ringlet::text::jinja {

void FailLimit(int64_t limit, std::string_view unit) {
  throw InputError("over the limit of {} {}. Shorten the conversation or simplify the template.",
                   limit, unit);
}

void Lease::Grow(int64_t bytes) {
  if (budget_ == nullptr) return;
  budget_->Work(bytes);
  bytes_ += bytes;
  budget_->live_bytes_ += bytes;
  if (budget_->live_bytes_ > kMaxLiveBytes) FailLimit(kMaxLiveBytes, "bytes of memory");
}

void Lease::Clear() {
  if (budget_ != nullptr) budget_->live_bytes_ -= bytes_;
  bytes_ = 0;
}

}  // namespace ringlet::text::jinja
