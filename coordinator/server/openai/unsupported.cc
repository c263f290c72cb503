#include "coordinator/server/openai/unsupported.h"

#include <algorithm>
#include <array>

namespace ringlet::coordinator {
namespace {

struct Unsupported {
  const char* name;
  const char* harmless;  // A value, in JSON, that asks for nothing. An empty list never does.
  const char* remedy = "Leave it out.";
};

// From the APIs of OpenAI, vLLM, SGLang, llama.cpp, Ollama, Anthropic and Alibaba.
constexpr auto kUnsupported = std::to_array<Unsupported>({
    {"allowed_token_ids", "null", "Use logit_bias, which takes 1024 tokens."},
    {"audio", "null"},
    {"background", "false"},
    {"bad_words", "null", "Use logit_bias, which takes 1024 tokens."},
    {"chat_template", "null", "Serve with --chat-template."},
    {"container", "null"},
    {"conversation", "null"},
    {"documents", "null", "Put them in chat_template_kwargs."},
    {"dry_multiplier", "0"},
    {"ebnf", "null", "Use structured_outputs."},
    {"ec_transfer_params", "null"},
    {"enable_response_messages", "false"},
    {"extra_body", "{}", "Put its members at the top level of the request."},
    {"format", R"("")", "Use response_format."},
    {"function_call", R"("none")", "Use tool_choice."},
    {"functions", "null", "Use tools."},
    {"grammar", R"("")", "Use structured_outputs."},
    {"guided_whitespace_pattern", "null"},
    {"instructions", R"("")", "Send them as a message with the role system."},
    {"json_schema", "null", "Use structured_outputs."},
    {"kv_transfer_params", "null"},
    {"length_penalty", "1"},
    {"logits_processors", "null"},
    {"logprob_token_ids", "null", "Use top_logprobs."},
    {"max_tool_calls", "null"},
    {"mcp_servers", "null"},
    {"media_io_kwargs", "{}"},
    {"mirostat", "0"},
    {"mm_payload", R"("tensors")"},
    {"mm_processor_kwargs", "{}"},
    {"modalities", R"(["text"])"},
    {"options", "{}", "Put its members at the top level of the request."},
    {"prediction", "null"},
    {"previous_input_messages", "null"},
    {"prompt_embeds", "null"},
    {"regex", "null", "Use structured_outputs."},
    {"repetition_detection", "null"},
    {"return_mm_kwargs", "false"},
    {"return_prompt_text", "false"},
    {"return_token_offsets", "false"},
    {"return_weight_versions", "false"},
    {"routed_experts_prompt_start", "0"},
    {"store", "false"},
    {"structural_tag", "null"},
    {"suffix", R"("")"},
    {"system", R"("")", "Send it as a message with the role system."},
    {"truncation", R"("disabled")", "Use truncate_prompt_tokens."},
    {"typical_p", "1"},
    {"use_beam_search", "false"},
    {"verbosity", R"("medium")"},
    {"vllm_xargs", "{}"},
    {"watermarking", "false"},
    {"web_search_options", "null"},
    {"xtc_probability", "0"},
});

}  // namespace

void RefuseUnsupported(const JsonBody& body, std::initializer_list<std::string_view> own) {
  for (const auto& [name, harmless, remedy] : kUnsupported) {
    if (std::ranges::count(own, name) > 0) continue;
    const Field field = body[name];
    const Json& value = field.json();
    if (value.is_null() || value == Json::array() || value == Json::parse(harmless)) continue;
    throw FieldError(name, "is not supported. {}", remedy);
  }
}

}  // namespace ringlet::coordinator
