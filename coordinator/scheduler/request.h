#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "coordinator/scheduler/shared_tokens.h"
#include "core/constraint.h"
#include "core/sampling.h"
#include "core/speculation.h"

namespace ringlet::coordinator {

enum class RequestId : uint64_t {};

// All that a request is. The coordinator holds it; a worker's KV cache can be recomputed from it.
struct Request {
  RequestId id{};
  SharedTokens prompt;
  Sampling sampling;
  std::optional<int64_t> max_tokens;  // With 0, the prompt is only scored.
  std::vector<int32_t> stop_tokens;
  std::optional<int64_t> score_from;  // The first prompt token to score: 1 or later.
  int32_t top_logprobs = 0;           // To list for each scored or sampled token.
  std::map<int32_t, float> bias;
  std::string cache_salt;                  // Only requests with the same one share cached prefixes.
  int64_t priority = 0;                    // As in vLLM, the lowest goes first.
  std::shared_ptr<const Grammar> grammar;  // May be null.
  std::optional<ThinkingBudget> budget;

  bool constrained() const { return grammar || budget; }
};

enum class FinishReason { kStop, kLength };

// A scored or sampled token, and the top logprobs at its position, in descending order.
struct Outcome {
  ScoredToken token;
  std::vector<ScoredToken> top_logprobs;
};

// A request has left the queue for the first time.
struct Started {
  RequestId id{};
  int64_t cached_tokens = 0;
};

// What one step added to a request.
struct Progress {
  RequestId id{};
  std::vector<Outcome> scored;
  std::vector<Outcome> sampled;
  std::optional<FinishReason> finish;  // Set on the last.
  Acceptance acceptance;
};

// Ends a request that cannot be served.
struct Rejection {
  enum class Kind { kInvalid, kNotFound, kUnavailable, kOverloaded, kAborted, kInternal };

  RequestId id{};
  Kind kind = Kind::kInvalid;
  std::string cause;
  std::string field;  // The one at fault, if any.
};

// What a client is told of its request.
using Reply = std::variant<Started, Progress, Rejection>;

inline constexpr std::array kRejectionNames = {"invalid",    "not_found", "unavailable",
                                               "overloaded", "aborted",   "internal"};
constexpr const char* NameOf(Rejection::Kind kind) {
  return kRejectionNames.at(static_cast<size_t>(kind));
}

}  // namespace ringlet::coordinator
