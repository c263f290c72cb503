#pragma once

#include <functional>
#include <stop_token>

#include "cli/commands.h"
#include "ringlet/v1/inference.pb.h"

namespace ringlet::cli {

struct Generated {
  v1::GenerateResponse whole;  // Every response, joined.
  double seconds_to_first_token = 0;
  double decode_tokens_per_second = 0;  // After the first token; 0 if there was no other.
};

// One line on standard error.
void PrintSpeed(const Generated& generated);

// Throws InputError unless `text` is UTF-8. `what` begins the sentence.
void RequireUtf8(const std::string& text, const std::string& what);

v1::GenerateRequest Encode(const Completion& completion);

// These throw InputError for a request that the server finds invalid, and Error otherwise. A stop
// request cancels a completion, which then has what had arrived, and no finish reason.
Generated RequestCompletion(const proto::Contact& server, const v1::GenerateRequest& request,
                            const std::function<void(const v1::GenerateResponse&)>& on_part = {},
                            const std::stop_token& stop = {});
inline Generated RequestCompletion(const proto::Contact& server, const Completion& completion) {
  return RequestCompletion(server, Encode(completion));
}
v1::ScoreResponse RequestScore(const proto::Contact& server, const v1::ScoreRequest& request);
v1::TokenIds RequestTokens(const proto::Contact& server, const std::string& text);
v1::ModelResponse RequestModel(const proto::Contact& server);
v1::StatusResponse RequestStatus(const proto::Contact& server);

}  // namespace ringlet::cli
