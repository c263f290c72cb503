#include "coordinator/server/openai/choice_writer.h"

#include <algorithm>

#include "coordinator/server/frontend/frontend.h"
#include "text/tokenizer/utf8.h"

namespace ringlet::coordinator {
namespace {

using Kind = text::ReplyPiece::Kind;

// JSON has no infinity. This is OpenAI's stand-in.
float Finite(float logprob) { return std::max(logprob, -9999.0F); }

std::string Join(const Delta& delta, Kind kind) {
  std::string text;
  for (const text::ReplyPiece& piece : delta.pieces) {
    if (piece.kind == kind) text += piece.text;
  }
  return text;
}

std::span<const ScoredToken> Listed(const Outcome& outcome, size_t most) {
  return std::span(outcome.top_logprobs).first(std::min(most, outcome.top_logprobs.size()));
}

Json StopReason(const Ending& ending) {
  if (ending.stop_string) return *ending.stop_string;
  return ending.stop_token ? Json(*ending.stop_token) : Json();
}

}  // namespace

bool ChoiceWriter::IsNews(const Delta& delta) const {
  const auto is_shown = [&](const text::ReplyPiece& piece) {
    return style_.reasoning || piece.kind != Kind::kReasoning;
  };
  return first_ || delta.ending || style_.logprobs || style_.token_ids ||
         std::ranges::any_of(delta.pieces, is_shown);
}

Json ChoiceWriter::Write(const Delta& delta) {
  Json choice;
  choice["index"] = delta.choice;
  if (style_.chat) {
    choice[style_.stream ? "delta" : "message"] = Message(delta);
  } else {
    choice["text"] = std::string(first_ ? echo_ : "") + Join(delta, Kind::kContent);
  }
  choice["logprobs"] = nullptr;
  if (style_.logprobs)
    choice["logprobs"] = style_.chat ? ChatLogprobs(delta) : CompletionLogprobs(delta);
  choice["finish_reason"] = delta.ending ? Json(coordinator::NameOf(delta.ending->reason)) : Json();
  if (delta.ending) choice["stop_reason"] = StopReason(*delta.ending);
  if (style_.token_ids) {
    if (first_ && !style_.chat) choice["prompt_token_ids"] = prompt_;
    Json& ids = choice["token_ids"] = Json::array();
    for (const Outcome& outcome : delta.sampled) ids.push_back(outcome.token.id);
  }
  first_ = false;
  return choice;
}

// A token's rank is known only if it is among those listed.
Json ChoiceWriter::PromptLogprobs(const Delta& whole) const {
  Json all = Json::array({nullptr});
  for (const Outcome& outcome : whole.scored) {
    Json& place = all.emplace_back(Json::object());
    const auto add = [&](const ScoredToken& token, const Json& rank) {
      place[std::to_string(token.id)] = {
          {"logprob", Finite(token.logprob)}, {"rank", rank}, {"decoded_token", NameOf(token.id)}};
    };
    add(outcome.token, nullptr);
    for (int rank = 0; const ScoredToken& listed : Listed(outcome, style_.prompt_logprobs.value()))
      add(listed, ++rank);
  }
  return all;
}

// Names are keys in `top_logprobs`, so parts of characters must not all become U+FFFD.
std::string ChoiceWriter::NameOf(int32_t token) const {
  const std::string_view bytes = tokenizer_.TokenBytes(token);
  if (style_.tokens_as_ids || bytes.empty()) return fmt::format("token_id:{}", token);
  if (text::ValidUtf8Prefix(bytes) == bytes.size()) return std::string(bytes);
  std::string name = "bytes:";
  for (const char byte : bytes) name += fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
  return name;
}

Json ChoiceWriter::Message(const Delta& delta) {
  Json calls = Json::array();
  const auto add_call = [&]() -> Json& {
    Json& call = calls.emplace_back(Json::object());
    if (style_.stream) call["index"] = calls_ - 1;
    return call;
  };
  for (const text::ReplyPiece& piece : delta.pieces) {
    if (piece.kind == Kind::kCallName) {
      ++calls_;
      Json& call = add_call();
      call["id"] = RandomId("call_");
      call["type"] = "function";
      call["function"] = {{"name", piece.text}, {"arguments", ""}};
    } else if (piece.kind == Kind::kCallArguments) {
      if (calls.empty()) add_call()["function"]["arguments"] = "";
      calls.back()["function"]["arguments"].get_ref<std::string&>() += piece.text;
    }
  }

  Json message = Json::object();
  if (first_) message["role"] = "assistant";
  const std::string content = Join(delta, Kind::kContent);
  if (first_ || !content.empty()) {
    message["content"] = content.empty() && !calls.empty() ? Json() : Json(content);
  }
  const std::string reasoning = Join(delta, Kind::kReasoning);
  if (style_.reasoning && !reasoning.empty()) {  // Clients look under either name.
    message["reasoning"] = reasoning;
    message["reasoning_content"] = reasoning;
  }
  if (!calls.empty()) message["tool_calls"] = std::move(calls);
  return message;
}

Json ChoiceWriter::ChatLogprobs(const Delta& delta) const {
  const auto entry = [&](const ScoredToken& token) {
    const std::string_view bytes = tokenizer_.TokenBytes(token.id);
    return Json{{"token", NameOf(token.id)},
                {"logprob", Finite(token.logprob)},
                {"bytes", std::vector<uint8_t>(bytes.begin(), bytes.end())}};
  };
  Json logprobs;
  Json& content = logprobs["content"] = Json::array();
  for (const Outcome& outcome : delta.sampled) {
    Json& top = content.emplace_back(entry(outcome.token))["top_logprobs"] = Json::array();
    for (const ScoredToken& listed : Listed(outcome, style_.top_logprobs))
      top.push_back(entry(listed));
  }
  return logprobs;
}

Json ChoiceWriter::CompletionLogprobs(const Delta& delta) {
  Json::array_t names;
  Json::array_t logprobs;
  Json::array_t tops;
  Json::array_t offsets;
  const auto add = [&](int32_t token, Json logprob, Json top, bool in_text) {
    names.emplace_back(NameOf(token));
    logprobs.push_back(std::move(logprob));
    tops.push_back(std::move(top));
    offsets.emplace_back(characters_);
    if (!in_text) return;
    characters_ += std::ranges::count_if(tokenizer_.TokenBytes(token),
                                         [](char byte) { return (byte & 0xC0) != 0x80; });
  };
  if (const int32_t token = prompt_.front(); first_ && style_.echo) {
    // The tokenizer may have added it.
    add(token, nullptr, nullptr,
        !tokenizer_.IsSpecial(token) || echo_.starts_with(tokenizer_.TokenBytes(token)));
  }
  for (const std::vector<Outcome>* outcomes : {&delta.scored, &delta.sampled}) {
    if (outcomes == &delta.scored && !style_.echo) continue;
    for (const Outcome& outcome : *outcomes) {
      const ScoredToken& token = outcome.token;
      Json top = Json::object();
      for (const ScoredToken& other : Listed(outcome, style_.top_logprobs))
        top[NameOf(other.id)] = Finite(other.logprob);
      top[NameOf(token.id)] = Finite(token.logprob);
      add(token.id, Finite(token.logprob), std::move(top),
          outcomes == &delta.scored || style_.special_tokens || !tokenizer_.IsSpecial(token.id));
    }
  }
  Json all;
  all["tokens"] = std::move(names);
  all["token_logprobs"] = std::move(logprobs);
  all["top_logprobs"] = std::move(tops);
  all["text_offset"] = std::move(offsets);
  return all;
}

}  // namespace ringlet::coordinator
