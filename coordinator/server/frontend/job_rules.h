#pragma once

#include <span>

#include "coordinator/server/frontend/job.h"
#include "model/generation_defaults.h"

namespace ringlet::coordinator {

// All of a job's requests but their prompts and what depends on those. Throws FieldError.
Request RequestFor(const Job& job, const model::GenerationDefaults& defaults, int64_t vocabulary);

// Cuts a prompt as the job asks, but for its first `kept` tokens.
void Truncate(const Job& job, int64_t context, int64_t kept, std::vector<int32_t>& tokens);

// Throws FieldError unless the job lets its answers stop just where a grammar is complete.
void CheckCanEnd(const Job& job, const Request& request);

// Throws FieldError for an id that is not below `vocabulary`.
void CheckTokenIds(const std::string& field, std::span<const int32_t> ids, int64_t vocabulary);

}  // namespace ringlet::coordinator
