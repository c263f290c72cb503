#pragma once

#include <functional>
#include <optional>

#include "coordinator/scheduler/request.h"
#include "core/field_error.h"

namespace ringlet::coordinator {

class NotFound : public FieldError {
 public:
  using FieldError::FieldError;
};

// Runs `task`. If that throws, says what its client is to be told.
std::optional<Rejection> Attempt(const std::function<void()>& task);

}  // namespace ringlet::coordinator
