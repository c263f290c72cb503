#include "coordinator/server/grpc/job_codec.h"

#include <array>

#include "coordinator/server/frontend/frontend.h"
#include "coordinator/server/http/json_body.h"

namespace ringlet::coordinator {
namespace {

// Messages, calls and tools together. Each takes far more memory as JSON than on the wire.
constexpr int64_t kMaxChatParts = 65536;

template <class T>
std::optional<T> If(bool present, T value) {
  return present ? std::optional(value) : std::nullopt;
}

Json ReadObject(const std::string& field, const std::string& text) {
  try {
    return JsonBody(text).object();
  } catch (const InputError& error) {
    throw FieldError(field, "must be a JSON object. {}", error.what());
  }
}

Json Read(const v1::Chat::Message& in) {
  Json message = {{"role", in.role()}, {"content", in.content()}};
  if (!in.reasoning().empty()) message["reasoning_content"] = in.reasoning();
  if (!in.tool_call_id().empty()) message["tool_call_id"] = in.tool_call_id();
  for (const v1::ToolCall& call : in.tool_calls()) {
    message["tool_calls"].push_back(
        {{"id", call.id()},
         {"type", "function"},
         {"function", {{"name", call.name()}, {"arguments", call.arguments()}}}});
  }
  return message;
}

text::Conversation Read(const v1::Chat& in) {
  int64_t parts = in.messages_size() + in.tools_size();
  for (const v1::Chat::Message& message : in.messages()) parts += message.tool_calls_size();
  if (parts > kMaxChatParts) {
    throw FieldError("chat", "has {} messages, calls and tools. Give at most {}.", parts,
                     kMaxChatParts);
  }
  text::Conversation out;
  for (const v1::Chat::Message& message : in.messages()) out.messages.push_back(Read(message));
  for (const v1::Chat::Tool& tool : in.tools()) {
    Json function = {{"name", tool.name()}, {"description", tool.description()}};
    if (!tool.parameters().empty()) {
      function["parameters"] =
          ReadObject(fmt::format("tools[{}].parameters", out.tools.size()), tool.parameters());
    }
    if (tool.strict()) function["strict"] = true;
    out.tools.push_back({{"type", "function"}, {"function", std::move(function)}});
  }
  if (!in.chat_template_kwargs().empty()) {
    out.chat_template_kwargs = ReadObject("chat_template_kwargs", in.chat_template_kwargs());
  }
  if (in.has_thinking()) out.chat_template_kwargs["thinking"] = in.thinking();
  if (!in.reasoning_effort().empty()) out.reasoning_effort = in.reasoning_effort();
  out.tool_choice = {in.require_tool() || !in.required_tool().empty(), in.required_tool()};
  out.continue_final_message = in.continue_final_message();
  out.add_generation_prompt = !in.continue_final_message();
  return out;
}

text::OutputFormat Read(const v1::Constraint& in) {
  using enum text::OutputFormat::Kind;
  const std::string field = "constraint";
  if (in.has_json_schema()) return {kJson, field, ReadObject(field, in.json_schema())};
  if (in.has_regex()) return {.kind = kRegex, .field = field, .texts = {in.regex()}};
  if (in.has_grammar()) return {.kind = kGrammar, .field = field, .texts = {in.grammar()}};
  if (!in.has_choice()) return {};
  const auto& texts = in.choice().texts();
  return {.kind = kChoice, .field = field, .texts = {texts.begin(), texts.end()}};
}

template <class Message>
Job JobWithPrompt(const Message& in, const Sampling& defaults) {
  Job job{.sampling = defaults, .top_logprobs = in.top_logprobs(), .cache_salt = in.cache_salt()};
  if (in.has_text()) {
    job.prompts.emplace_back(Text{in.text()});
  } else if (in.has_chat()) {
    job.prompts.emplace_back(Read(in.chat()));
  } else {
    job.prompts.emplace_back(std::vector(in.token_ids().ids().begin(), in.token_ids().ids().end()));
  }
  return job;
}

void Write(const std::vector<Outcome>& outcomes, google::protobuf::RepeatedField<float>* logprobs,
           google::protobuf::RepeatedPtrField<v1::TopLogprobs>* tops) {
  for (const auto& [token, top_logprobs] : outcomes) {
    logprobs->Add(token.logprob);
    if (top_logprobs.empty()) continue;
    v1::TopLogprobs* top = tops->Add();
    for (const ScoredToken& listed : top_logprobs) {
      top->add_token_ids(listed.id);
      top->add_logprobs(listed.logprob);
    }
  }
}

void Write(const text::ReplyPiece& piece, v1::GenerateResponse& out) {
  switch (piece.kind) {
    case text::ReplyPiece::Kind::kReasoning:
      out.mutable_reasoning()->append(piece.text);
      break;
    case text::ReplyPiece::Kind::kContent:
      out.mutable_text()->append(piece.text);
      break;
    case text::ReplyPiece::Kind::kCallName: {
      v1::ToolCall* call = out.add_tool_calls();
      call->set_id(RandomId("call_"));
      call->set_name(piece.text);
      break;
    }
    case text::ReplyPiece::Kind::kCallArguments:
      out.add_tool_calls()->set_arguments(piece.text);
      break;
  }
}

}  // namespace

Job ReadJob(const v1::GenerateRequest& in, const Sampling& defaults) {
  Job job = JobWithPrompt(in, defaults);
  job.id = in.request_id();
  job.priority = in.priority();
  Sampling& sampling = job.sampling;
  if (in.has_temperature()) sampling.temperature = in.temperature();
  if (in.has_top_k()) sampling.top_k = in.top_k();
  if (in.has_top_p()) sampling.top_p = in.top_p();
  if (in.has_min_p()) sampling.min_p = in.min_p();
  if (in.has_repetition_penalty()) sampling.repetition_penalty = in.repetition_penalty();
  sampling.presence_penalty = in.presence_penalty();
  sampling.frequency_penalty = in.frequency_penalty();
  job.seed = If(in.has_seed(), in.seed());
  for (const auto& entry : in.logit_bias()) job.logit_bias[entry.first] = entry.second;
  job.max_tokens = If(in.has_max_tokens(), in.max_tokens());
  job.min_tokens = in.min_tokens();
  job.ignore_eos = in.ignore_eos();
  job.stop_token_ids.assign(in.stop_token_ids().begin(), in.stop_token_ids().end());
  job.reply.stop_strings.assign(in.stop().begin(), in.stop().end());
  job.format = Read(in.constraint());
  job.thinking_budget = If(in.has_thinking_token_budget(), in.thinking_token_budget());
  job.score_from = If(in.prompt_logprobs(), 1);
  return job;
}

Job ReadJob(const v1::ScoreRequest& in, const Sampling& defaults) {
  if (in.context_tokens() < 0) {
    throw FieldError("context_tokens", "is {}. Set it to 0 or more.", in.context_tokens());
  }
  Job job = JobWithPrompt(in, defaults);
  job.max_tokens = 0;
  job.score_from = std::max(in.context_tokens(), 1);
  return job;
}

Prompt ReadPrompt(const v1::TokenizeRequest& in) {
  if (in.has_chat()) return Read(in.chat());
  return Text{in.text(), !in.without_special_tokens()};
}

void Write(const Delta& delta, v1::GenerateResponse& out) {
  constexpr std::array kReasons = {v1::FINISH_REASON_STOP, v1::FINISH_REASON_LENGTH,
                                   v1::FINISH_REASON_TOOL_CALLS};
  Write(delta.scored, out.mutable_prompt_logprobs(), out.mutable_prompt_top_logprobs());
  Write(delta.sampled, out.mutable_logprobs(), out.mutable_top_logprobs());
  for (const Outcome& outcome : delta.sampled) out.add_token_ids(outcome.token.id);
  for (const text::ReplyPiece& piece : delta.pieces) Write(piece, out);
  if (!delta.ending) return;
  out.set_finish_reason(kReasons.at(static_cast<size_t>(delta.ending->reason)));
  out.set_stop_string(delta.ending->stop_string.value_or(""));
}

void Write(const Delta& delta, v1::ScoreResponse& out) {
  Write(delta.scored, out.mutable_logprobs(), out.mutable_top_logprobs());
}

}  // namespace ringlet::coordinator
