#pragma once

#include "coordinator/server/frontend/frontend.h"
#include "coordinator/server/http/json_body.h"
#include "coordinator/server/http/server.h"

// Anthropic's Messages API. These throw FieldError.
namespace ringlet::coordinator {

// All of a request that decides its prompt.
text::Conversation ReadMessages(const JsonBody& body);
Job ReadMessagesJob(const JsonBody& body, const Sampling& defaults);

// `model` is the name to give.
std::shared_ptr<JobListener> MakeMessagesReply(Frontend& frontend, const JsonBody& body,
                                               std::string model,
                                               std::shared_ptr<HttpResponder> responder);

}  // namespace ringlet::coordinator
