#pragma once

#include "coordinator/server/frontend/frontend.h"
#include "coordinator/server/http/json_body.h"
#include "coordinator/server/http/server.h"
#include "coordinator/server/responses/store.h"

// OpenAI's Responses API. These throw FieldError.
namespace ringlet::coordinator {

// Between a namespace and a function in it, in the name that the model sees.
inline constexpr std::string_view kNamespaceSeparator = "::";

struct ResponsesRequest {
  Job job;
  std::string history;  // As ResponseStore::Stored::messages. Empty if it is not to be stored.
  Reservation memory;   // For what came from the store.
};

ResponsesRequest ReadResponsesRequest(const JsonBody& body, const Frontend& frontend,
                                      ResponseStore& store);

// Appends input or output items to a list of messages.
void AddItems(const Field& items, Json& messages);

// It takes the request's history. `model` is the name to give.
std::shared_ptr<JobListener> MakeResponsesReply(Frontend& frontend, const JsonBody& body,
                                                ResponsesRequest& request, std::string model,
                                                std::shared_ptr<ResponseStore> store,
                                                std::shared_ptr<HttpResponder> responder);

}  // namespace ringlet::coordinator
