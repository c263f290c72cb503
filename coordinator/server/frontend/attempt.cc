#include "coordinator/server/frontend/attempt.h"

#include "coordinator/server/memory_budget.h"

namespace ringlet::coordinator {

std::optional<Rejection> Attempt(const std::function<void()>& task) {
  using Kind = Rejection::Kind;
  try {
    task();
    return std::nullopt;
  } catch (const NotFound& error) {
    return Rejection{{}, Kind::kNotFound, error.what(), error.field()};
  } catch (const FieldError& error) {
    return Rejection{{}, Kind::kInvalid, error.what(), error.field()};
  } catch (const InputError& error) {
    return Rejection{{}, Kind::kInvalid, error.what()};
  } catch (const OverBudget& error) {
    return Rejection{{}, Kind::kOverloaded, error.what()};
  } catch (const std::exception& error) {
    return Rejection{{}, Kind::kInternal, error.what()};
  }
}

}  // namespace ringlet::coordinator
