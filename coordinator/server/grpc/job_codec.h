#pragma once

#include "coordinator/server/frontend/job.h"
#include "ringlet/v1/inference.pb.h"

// Between the messages of inference.proto and jobs. The readers throw FieldError.
namespace ringlet::coordinator {

Job ReadJob(const v1::GenerateRequest& in, const Sampling& defaults);
Job ReadJob(const v1::ScoreRequest& in, const Sampling& defaults);
Prompt ReadPrompt(const v1::TokenizeRequest& in);

// These add to `out`.
void Write(const Delta& delta, v1::GenerateResponse& out);
void Write(const Delta& delta, v1::ScoreResponse& out);

}  // namespace ringlet::coordinator
