#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "coordinator/scheduler/request.h"
#include "core/clock.h"
#include "text/chat/conversation.h"
#include "text/chat/reply_reader.h"
#include "text/grammar/output_format.h"

// What a client asks for and is told, whichever protocol carries it.
namespace ringlet::coordinator {

struct Text {
  std::string text;
  bool add_special_tokens = true;
};
using Prompt = std::variant<Text, std::vector<int32_t>, text::Conversation>;

// One call of an API: any number of prompts, and choices for each.
struct Job {
  static constexpr int kMaxChoices = 256;                        // Over all prompts.
  static constexpr int64_t kMaxPromptTokens = int64_t{1} << 22;  // Over all choices.
  static constexpr size_t kMaxStops = 64;
  static constexpr size_t kMaxStopBytes = 1024;
  static constexpr size_t kMaxIdBytes = 256;

  std::string id;              // Empty: one is made up.
  bool id_may_repeat = false;  // If it is in use, another is made from it.
  TimePoint arrived;
  std::vector<Prompt> prompts;
  int choices_per_prompt = 1;
  // A longer prompt is cut to this many tokens, or with -1 to what leaves room for the answer.
  std::optional<int64_t> truncate_to;
  bool truncate_right = false;  // Otherwise its end is kept.

  // A reader starts from the model's generation_config.json. The frontend sets `seed`, `min_length`
  // and `biased`, which follow from other members.
  Sampling sampling;
  std::optional<uint64_t> seed;
  std::map<int32_t, float> logit_bias;

  std::optional<int64_t> max_tokens;  // Unset: the model's default.
  int64_t min_tokens = 0;
  bool ignore_eos = false;
  std::vector<int32_t> stop_token_ids;
  text::ReplyOptions reply;
  bool single_tool_call = false;
  text::OutputFormat format;
  std::optional<int32_t> thinking_budget;

  std::optional<int64_t> score_from;
  int32_t top_logprobs = 0;
  int64_t priority = 0;  // The lowest goes first.
  std::string cache_salt;
  std::string user_id;  // Divides the prefix cache as `cache_salt` does.
};

// A job that has been checked and tokenized. Choice c answers prompt c / choices_per_prompt.
struct Accepted {
  std::string id;
  std::vector<SharedTokens> prompts;  // The job's memory stays reserved while any copy lives.
  int choices_per_prompt = 1;
  uint64_t seed = 0;  // Of the first choice. The next has one more.
};

struct Ending {
  enum class Reason { kStop, kLength, kToolCalls };

  Reason reason = Reason::kStop;
  std::optional<std::string> stop_string;
  std::optional<int32_t> stop_token;  // Only if the client named it.
};

constexpr const char* NameOf(Ending::Reason reason) {
  constexpr std::array kNames = {"stop", "length", "tool_calls"};
  return kNames.at(static_cast<size_t>(reason));
}

// More of one choice.
struct Delta {
  int choice = 0;
  std::vector<Outcome> scored;
  std::vector<Outcome> sampled;
  std::vector<text::ReplyPiece> pieces;
  std::optional<Ending> ending;
  int64_t reasoning_tokens = 0;  // Among `sampled`, with the reasoning's tags.
};

// So far. A prompt counts once, however many choices it has.
struct Usage {
  int64_t prompt_tokens = 0;
  int64_t cached_tokens = 0;
  int64_t completion_tokens = 0;
};

// Methods must not block. They are called one at a time, in this order, and then one of the last
// two unless the client has gone.
class JobListener {
 public:
  virtual ~JobListener() = default;
  // The memory that it will keep because of these, or need in order to write them out at the end.
  // The job fails unless that can be reserved.
  virtual int64_t BytesToKeep(const Accepted& accepted) const = 0;
  virtual int64_t BytesToKeepOf(const Delta&) const { return 0; }

  // If either of these throws, the job fails with that.
  virtual void OnAccepted(const Accepted& accepted) = 0;
  virtual void OnDelta(Delta delta, const Usage& usage) = 0;
  virtual void OnComplete(const Usage& usage) = 0;
  virtual void OnFailure(const Rejection& rejection) = 0;
};

}  // namespace ringlet::coordinator
