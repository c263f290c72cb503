#include "coordinator/server/openai/reply.h"

#include <ctime>

#include "coordinator/server/http/errors.h"
#include "coordinator/server/openai/choice_writer.h"

namespace ringlet::coordinator {
namespace {

// An answer that is not streamed is held whole, and each listed token takes up to 500 bytes then.
constexpr size_t kMaxListedTokens = size_t{1} << 20;
// Writing more than this would hold up other requests' replies.
constexpr size_t kShortAnswerTokens = 512;

// In OpenAI's spelling, and DeepSeek's.
Json UsageJson(const Usage& usage, int64_t reasoning_tokens) {
  return {{"prompt_tokens", usage.prompt_tokens},
          {"completion_tokens", usage.completion_tokens},
          {"total_tokens", usage.prompt_tokens + usage.completion_tokens},
          {"prompt_tokens_details", {{"cached_tokens", usage.cached_tokens}}},
          {"completion_tokens_details", {{"reasoning_tokens", reasoning_tokens}}},
          {"prompt_cache_hit_tokens", usage.cached_tokens},
          {"prompt_cache_miss_tokens", usage.prompt_tokens - usage.cached_tokens}};
}

template <class T>
void Append(std::vector<T>& to, std::vector<T>& more) {
  to.insert(to.end(), std::make_move_iterator(more.begin()), std::make_move_iterator(more.end()));
}

class OpenAiReply final : public JobListener, public std::enable_shared_from_this<OpenAiReply> {
 public:
  OpenAiReply(Frontend& frontend, const OpenAiRequest& request, std::string model,
              std::shared_ptr<HttpResponder> responder)
      : frontend_(frontend),
        style_(request.style),
        model_(std::move(model)),
        responder_(std::move(responder)) {
    for (const Prompt& prompt : request.job.prompts) {
      const auto* text = std::get_if<Text>(&prompt);
      echoes_.push_back(style_.echo && text != nullptr ? text->text : "");
    }
  }

  // Each choice may repeat its prompt, as JSON values and then as text.
  int64_t BytesToKeep(const Accepted& accepted) const override {
    int64_t bytes = 0;
    for (const SharedTokens& prompt : accepted.prompts) {
      if (style_.token_ids) bytes += 48 * std::ssize(prompt);
      if (!style_.echo) continue;
      for (const int32_t token : prompt) bytes += 8 * BytesOf(token);
    }
    return bytes * accepted.choices_per_prompt;
  }

  int64_t BytesToKeepOf(const Delta& delta) const override {
    if (style_.stream) return 0;
    const auto cost = [&](const ScoredToken& token) {
      return style_.logprobs || style_.prompt_logprobs ? 400 + 28 * BytesOf(token.id) : 128;
    };
    int64_t bytes = 0;
    for (const text::ReplyPiece& piece : delta.pieces) bytes += 96 + 8 * std::ssize(piece.text);
    for (const auto* outcomes : {&delta.scored, &delta.sampled}) {
      for (const auto& [token, top_logprobs] : *outcomes) {
        bytes += cost(token);
        for (const ScoredToken& listed : top_logprobs) bytes += cost(listed);
      }
    }
    return bytes;
  }

  void OnAccepted(const Accepted& accepted) override {
    accepted_ = accepted;
    if (style_.stream) responder_->ExpectEvents();
    for (size_t i = 0; i < accepted_.prompts.size(); ++i) {
      if (style_.echo && echoes_[i].empty())
        echoes_[i] = frontend_.Detokenize(accepted_.prompts[i].ids());
      if (style_.echo || style_.token_ids)
        kept_prompt_tokens_ += accepted_.prompts[i].size() * accepted_.choices_per_prompt;
      for (int choice = 0; choice < accepted_.choices_per_prompt; ++choice) {
        wholes_.push_back({static_cast<int>(writers_.size())});
        writers_.emplace_back(frontend_.model().tokenizer, style_, accepted_.prompts[i].ids(),
                              echoes_[i]);
      }
    }
  }

  void OnDelta(Delta delta, const Usage& usage) override {
    reasoning_tokens_ += delta.reasoning_tokens;
    if (!style_.stream) return Keep(std::move(delta));
    ChoiceWriter& writer = writers_[delta.choice];
    if (!writer.IsNews(delta)) return;
    Json chunk = Envelope();
    chunk["choices"].push_back(writer.Write(delta));
    if (style_.final_usage) chunk["usage"] = style_.continuous_usage ? ToJson(usage) : Json();
    responder_->SendEvent(Dump(chunk));
    begun_ = true;
  }

  void OnComplete(const Usage& usage) override {
    if (!style_.stream && kept_tokens_ + kept_prompt_tokens_ <= kShortAnswerTokens)
      return Respond(usage);
    if (!style_.stream) {
      const auto self = shared_from_this();
      return frontend_.OffloadAnswer(
          [self, usage] { self->Respond(usage); },
          [self](const Rejection& rejection) { self->OnFailure(rejection); });
    }
    if (style_.final_usage) {
      Json chunk = Envelope();
      chunk["usage"] = ToJson(usage);
      responder_->SendEvent(Dump(chunk));
    }
    EndStream();
  }

  void OnFailure(const Rejection& rejection) override {
    if (responder_->CancelEvents()) return responder_->Respond(ErrorResponse({}, rejection));
    responder_->SendEvent(ErrorResponse({}, rejection).body);
    EndStream();
  }

 private:
  int64_t BytesOf(int32_t token) const {
    return std::ssize(frontend_.model().tokenizer.TokenBytes(token));
  }

  void Keep(Delta delta) {
    for (const auto* outcomes : {&delta.scored, &delta.sampled}) {
      for (const Outcome& outcome : *outcomes) kept_tokens_ += 1 + outcome.top_logprobs.size();
    }
    if ((style_.logprobs || style_.prompt_logprobs) && kept_tokens_ > kMaxListedTokens) {
      throw FieldError(
          style_.logprobs ? "logprobs" : "prompt_logprobs",
          "would list more than {} tokens in one response. Set stream to true, or ask for fewer.",
          kMaxListedTokens);
    }
    Delta& whole = wholes_[delta.choice];
    Append(whole.scored, delta.scored);
    Append(whole.sampled, delta.sampled);
    Append(whole.pieces, delta.pieces);
    whole.ending = std::move(delta.ending);
  }

  Json Envelope() const {
    const char* chat_object = style_.stream ? "chat.completion.chunk" : "chat.completion";
    Json envelope = {{"id", accepted_.id},
                     {"object", style_.chat ? chat_object : "text_completion"},
                     {"created", created_},
                     {"model", model_},
                     {"choices", Json::array()}};
    if (style_.chat && style_.token_ids && !begun_)
      envelope["prompt_token_ids"] = accepted_.prompts[0].ids();
    return envelope;
  }

  void Respond(const Usage& usage) {
    Json response = Envelope();
    response["usage"] = ToJson(usage);
    for (const Delta& whole : wholes_) {
      ChoiceWriter& writer = writers_[whole.choice];
      response["choices"].push_back(writer.Write(whole));
      if (!style_.prompt_logprobs || (style_.chat && whole.choice > 0)) continue;
      (style_.chat ? response : response["choices"].back())["prompt_logprobs"] =
          writer.PromptLogprobs(whole);
    }
    responder_->Respond({.body = Dump(response)});
  }

  Json ToJson(const Usage& usage) const { return UsageJson(usage, reasoning_tokens_); }

  void EndStream() {
    responder_->SendEvent("[DONE]");
    responder_->EndEvents();
  }

  Frontend& frontend_;
  ReplyStyle style_;
  std::string model_;
  std::shared_ptr<HttpResponder> responder_;
  std::time_t created_ = std::time(nullptr);
  Accepted accepted_;
  std::vector<std::string> echoes_;  // By prompt.
  std::vector<ChoiceWriter> writers_;
  bool begun_ = false;
  int64_t reasoning_tokens_ = 0;
  std::vector<Delta> wholes_;
  size_t kept_tokens_ = 0;  // With their top logprobs.
  size_t kept_prompt_tokens_ = 0;
};

}  // namespace

std::shared_ptr<JobListener> MakeOpenAiReply(Frontend& frontend, const OpenAiRequest& request,
                                             std::string model,
                                             std::shared_ptr<HttpResponder> responder) {
  return std::make_shared<OpenAiReply>(frontend, request, std::move(model), std::move(responder));
}

}  // namespace ringlet::coordinator
