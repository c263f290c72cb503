#pragma once

#include "coordinator/server/frontend/job.h"
#include "coordinator/server/http/json_body.h"

// Readers of request bodies. They throw FieldError.
namespace ringlet::coordinator {

// How a job's answer is to be written.
struct ReplyStyle {
  bool chat = false;
  bool stream = false;
  bool final_usage = false;
  bool continuous_usage = false;
  bool echo = false;
  bool logprobs = false;
  size_t top_logprobs = 0;
  std::optional<size_t> prompt_logprobs;  // How many to list for each of the prompt's tokens.
  bool token_ids = false;
  bool tokens_as_ids = false;
  bool special_tokens = false;
  bool reasoning = true;
};

struct OpenAiRequest {
  Job job;
  ReplyStyle style;
};

// The options that every dialect takes: all but prompts, formats and logprobs.
Job ReadJobOptions(const JsonBody& body, const Sampling& defaults);

OpenAiRequest ReadCompletion(const JsonBody& body, const Sampling& defaults);
OpenAiRequest ReadChatCompletion(const JsonBody& body, const Sampling& defaults);
// For /tokenize, which takes either a prompt or messages.
Prompt ReadTextOrChat(const JsonBody& body);

}  // namespace ringlet::coordinator
