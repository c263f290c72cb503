#include "coordinator/server/openai/request.h"

#include <charconv>
#include <initializer_list>

#include "coordinator/server/openai/conversation.h"
#include "coordinator/server/openai/output_format.h"
#include "coordinator/server/openai/unsupported.h"

namespace ringlet::coordinator {
namespace {

// The first of an option's names that the request has.
Field FirstOf(const JsonBody& body, std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (Field field = body[name]) return field;
  }
  return body[*names.begin()];
}

std::vector<std::string> ReadStops(const Field& field) {
  if (field.json().is_string()) return {field.Text().value()};
  if (field && !field.json().is_array()) field.Refuse("a string or a list of them");
  std::vector<std::string> stops;
  for (const Field& item : field.Items(Job::kMaxStops)) stops.push_back(item.RequiredText());
  return stops;
}

std::map<int32_t, float> ReadBias(const Field& field) {
  if (field && !field.json().is_object()) field.Refuse("an object that maps token ids to biases");
  std::map<int32_t, float> bias;
  for (const auto& item : field.json().items()) {
    const std::string& key = item.key();
    int32_t token = 0;
    const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), token);
    if (error != std::errc() || end != key.data() + key.size()) {
      throw FieldError("logit_bias", "has the key {}. Give token ids.", Dump(key.substr(0, 40)));
    }
    bias[token] = Field(item.value(), fmt::format("logit_bias.{}", token)).Number().value_or(0);
  }
  return bias;
}

std::optional<uint64_t> ReadSeed(const Field& field) {
  if (field.json().is_number_unsigned()) return field.json().get<uint64_t>();
  return field.Integer(INT64_MIN, INT64_MAX);
}

OpenAiRequest ReadShared(const JsonBody& body, const Sampling& defaults) {
  RefuseUnsupported(body);
  OpenAiRequest request{ReadJobOptions(body, defaults)};
  Job& job = request.job;
  job.format = ReadOutputFormat(body, ReadResponseFormat(body["response_format"]));

  ReplyStyle& style = request.style;
  style.stream = body["stream"].Flag().value_or(false);
  style.final_usage = body["stream_options"]["include_usage"].Flag().value_or(false);
  style.continuous_usage = body["stream_options"]["continuous_usage_stats"].Flag().value_or(false);
  style.special_tokens = !job.reply.skip_special_tokens;
  style.echo = body["echo"].Flag().value_or(false);
  style.token_ids = body["return_token_ids"].Flag().value_or(false);
  style.tokens_as_ids = body["return_tokens_as_token_ids"].Flag().value_or(false);
  return request;
}

// The job lists as many tokens as either kind of logprobs needs.
void ReadPromptLogprobs(const JsonBody& body, OpenAiRequest& request) {
  auto& [job, style] = request;
  style.prompt_logprobs = body["prompt_logprobs"].Integer(0, kMaxTopLogprobs);
  job.top_logprobs =
      static_cast<int32_t>(std::max(style.top_logprobs, style.prompt_logprobs.value_or(0)));
  if (!style.prompt_logprobs) return;
  if (style.stream) throw FieldError("prompt_logprobs", "cannot be streamed. Set stream to false.");
  job.score_from = 1;
}

Prompt ReadPrompt(const Field& field, const JsonBody& body) {
  if (field.json().is_array()) return field.TokenIds();
  if (!field.json().is_string()) field.Refuse("a string or a list of token ids");
  return Text{field.Text().value(), body["add_special_tokens"].Flag().value_or(true)};
}

std::vector<Prompt> ReadPrompts(const JsonBody& body) {
  const Field field = body["prompt"];
  const Json& value = field.json();
  if (!value.is_array() || value.empty() || value.front().is_number())
    return {ReadPrompt(field, body)};
  std::vector<Prompt> prompts;
  for (const Field& item : field.Items(Job::kMaxChoices)) prompts.push_back(ReadPrompt(item, body));
  return prompts;
}

}  // namespace

Job ReadJobOptions(const JsonBody& body, const Sampling& defaults) {
  Job job;
  job.id = body["request_id"].Text().value_or("");
  job.choices_per_prompt = static_cast<int>(body["n"].Integer(1, Job::kMaxChoices).value_or(1));
  if (body["best_of"].Integer().value_or(job.choices_per_prompt) != job.choices_per_prompt) {
    throw FieldError("best_of", "is not supported. Use n, and choose among the answers.");
  }
  Sampling& sampling = job.sampling = defaults;
  sampling.temperature = body["temperature"].Number().value_or(defaults.temperature);
  sampling.top_k = static_cast<int32_t>(body["top_k"].Integer().value_or(defaults.top_k));
  sampling.top_p = body["top_p"].Number().value_or(defaults.top_p);
  sampling.min_p = body["min_p"].Number().value_or(defaults.min_p);
  job.seed = ReadSeed(FirstOf(body, {"seed", "random_seed"}));
  sampling.repetition_penalty = FirstOf(body, {"repetition_penalty", "repeat_penalty"})
                                    .Number()
                                    .value_or(defaults.repetition_penalty);
  sampling.presence_penalty = body["presence_penalty"].Number().value_or(0);
  sampling.frequency_penalty = body["frequency_penalty"].Number().value_or(0);
  job.logit_bias = ReadBias(body["logit_bias"]);
  job.max_tokens = body["max_tokens"].Integer();
  if (const Field newer = body["max_completion_tokens"]) job.max_tokens = newer.Integer(1);
  if (!job.max_tokens) {  // llama.cpp's and Ollama's clients give -1 for no limit.
    const Field other =
        FirstOf(body, {"max_output_tokens", "max_new_tokens", "n_predict", "num_predict"});
    if (other.json() != -1) job.max_tokens = other.Integer(1);
  }
  job.min_tokens = body["min_tokens"].Integer().value_or(0);
  job.ignore_eos = body["ignore_eos"].Flag().value_or(false);
  job.stop_token_ids = body["stop_token_ids"].TokenIds();
  job.reply.stop_strings = ReadStops(FirstOf(body, {"stop", "stop_sequences"}));
  job.reply.include_stop_string = body["include_stop_str_in_output"].Flag().value_or(false);
  job.reply.skip_special_tokens = body["skip_special_tokens"].Flag().value_or(true);
  job.priority = body["priority"].Integer(INT64_MIN, INT64_MAX).value_or(0);
  job.cache_salt = body["cache_salt"].Text().value_or("");
  job.user_id = body["user_id"].Text().value_or("");
  job.thinking_budget = ReadThinkingBudget(body);
  job.truncate_to = body["truncate_prompt_tokens"].Integer();
  const Field side = body["truncation_side"];
  if (side && side.json() != "left" && side.json() != "right") side.Refuse(R"("left" or "right")");
  job.truncate_right = side.json() == "right";
  job.single_tool_call = !body["parallel_tool_calls"].Flag().value_or(true);
  if (const Field choice = body["tool_choice"]; choice.json().is_object())  // Anthropic's.
    job.single_tool_call |= choice["disable_parallel_tool_use"].Flag().value_or(false);
  return job;
}

OpenAiRequest ReadCompletion(const JsonBody& body, const Sampling& defaults) {
  constexpr int64_t kUsualMaxTokens = 16;
  OpenAiRequest request = ReadShared(body, defaults);
  auto& [job, style] = request;
  job.prompts = ReadPrompts(body);
  // OpenAI's default, for a client that says nothing. An explicit null means no limit.
  if (!job.max_tokens && !body.Has("max_tokens"))
    job.max_tokens = std::max(kUsualMaxTokens, job.min_tokens);
  const std::optional<int64_t> logprobs = body["logprobs"].Integer(0, kMaxTopLogprobs);
  style.logprobs = logprobs.has_value();
  style.top_logprobs = logprobs.value_or(0);
  if (style.echo) job.score_from = style.logprobs ? 1 : INT32_MAX;
  ReadPromptLogprobs(body, request);
  return request;
}

OpenAiRequest ReadChatCompletion(const JsonBody& body, const Sampling& defaults) {
  OpenAiRequest request = ReadShared(body, defaults);
  auto& [job, style] = request;
  if (style.echo) throw FieldError("echo", "is not supported in a chat. Use /v1/completions.");
  job.prompts.emplace_back(ReadConversation(body));
  style.top_logprobs = body["top_logprobs"].Integer(0, kMaxTopLogprobs).value_or(0);
  style.chat = true;
  style.logprobs = body["logprobs"].Flag().value_or(false);
  style.reasoning = body["include_reasoning"].Flag().value_or(true);
  if (const Field reasoning = body["reasoning"]; reasoning.json().is_object()) {
    style.reasoning = style.reasoning && !reasoning["exclude"].Flag().value_or(false);
  }
  if (style.top_logprobs > 0 && !style.logprobs) {
    throw FieldError("top_logprobs", "needs logprobs. Set that to true.");
  }
  ReadPromptLogprobs(body, request);
  return request;
}

Prompt ReadTextOrChat(const JsonBody& body) {
  RefuseUnsupported(body);
  return body["messages"] ? ReadConversation(body) : ReadPrompt(body["prompt"], body);
}

}  // namespace ringlet::coordinator
