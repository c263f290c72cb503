#pragma once

#include "coordinator/server/frontend/frontend.h"
#include "coordinator/server/http/server.h"
#include "coordinator/server/openai/request.h"

namespace ringlet::coordinator {

// In OpenAI's shape.
HttpResponse ErrorResponse(int status, const std::string& cause, const std::string& field = {});
HttpResponse ErrorResponse(const Rejection& rejection);

// Writes a job's answer as one response, or as a stream of chunks. `model` is the name to give.
std::shared_ptr<JobListener> MakeOpenAiReply(Frontend& frontend, const OpenAiRequest& request,
                                             std::string model,
                                             std::shared_ptr<HttpResponder> responder);

}  // namespace ringlet::coordinator
