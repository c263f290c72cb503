#pragma once

#include "coordinator/server/http/json_body.h"

namespace ringlet::coordinator {

// Throws FieldError for another server's option that would change the answer, and that we lack.
// A dialect reads those in `own` itself.
void RefuseUnsupported(const JsonBody& body, std::initializer_list<std::string_view> own = {});

}  // namespace ringlet::coordinator
