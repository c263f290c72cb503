#pragma once

#include "coordinator/server/frontend/frontend.h"
#include "coordinator/server/http/server.h"
#include "coordinator/server/openai/request.h"

namespace ringlet::coordinator {

// Writes a job's answer as one response, or as a stream of chunks. `model` is the name to give.
std::shared_ptr<JobListener> MakeOpenAiReply(Frontend& frontend, const OpenAiRequest& request,
                                             std::string model,
                                             std::shared_ptr<HttpResponder> responder);

}  // namespace ringlet::coordinator
