// The input is a byte each for the syntax, the options and the cuts, a field each for a stop string
// and a schema of parameters, and then a reply.
#include <array>
#include <random>

#include <nlohmann/json.hpp>

#include "core/error.h"
#include "tests/fuzz/target.h"
#include "text/chat/reply_markup.h"
#include "text/chat/reply_reader.h"
#include "text/tokenizer/byte_alphabet.h"
#include "text/tokenizer/utf8.h"

namespace ringlet::fuzz {
namespace {

using Json = nlohmann::ordered_json;
using Kind = text::ReplyPiece::Kind;
using Cut = std::vector<std::string_view>;
using Ids = std::map<std::string_view, int32_t>;

constexpr std::array kGrammars = {text::DsmlCalls,    text::DeepseekV3Calls, text::DeepseekV31Calls,
                                  text::MinimaxCalls, text::QwenCalls,       text::QwenCoderCalls,
                                  text::GlmCalls,     text::GraniteCalls,    text::LlamaCalls,
                                  text::KimiCalls};

// Neighbours of one kind are joined, but for names, which come whole.
struct Joined {
  std::vector<std::pair<Kind, std::string>> pieces;
  std::optional<std::string> stopped_by;

  bool operator==(const Joined&) const = default;
};

Joined Read(text::ReplyReader reader, const Cut& cut, const Ids& ids, bool turn_ended) {
  std::vector<text::ReplyPiece> pieces;
  for (const std::string_view token : cut) reader.Push(ids.at(token), pieces);
  reader.Finish(pieces, turn_ended);
  Joined joined{.stopped_by = reader.stopped_by()};
  bool named = false;
  for (const auto& [kind, text] : pieces) {
    RINGLET_CHECK(!text.empty() && text::ValidUtf8Prefix(text) == text.size());
    named = named || kind == Kind::kCallName;
    RINGLET_CHECK(named || kind != Kind::kCallArguments);
    if (kind == Kind::kCallName || joined.pieces.empty() || joined.pieces.back().first != kind) {
      joined.pieces.emplace_back(kind, "");
    }
    joined.pieces.back().second += text;
  }
  return joined;
}

Cut CutUp(std::string_view text, size_t longest, int64_t seed) {
  std::minstd_rand random(seed);
  Cut cut;
  for (Input rest(text); !rest.rest().empty();) cut.push_back(rest.AtMost(1 + random() % longest));
  return cut;
}

text::Tokenizer TokenizerOf(const Ids& ids) {
  std::string vocab;
  for (const auto& [token, id] : ids) {
    vocab +=
        fmt::format("{}{}:{}", vocab.empty() ? "" : ",", Json(text::SpellBytes(token)).dump(), id);
  }
  return text::Tokenizer(
      PutInScratch("tokenizer.json", R"({"pre_tokenizer": {"type": "ByteLevel", "use_regex": false},
          "decoder": {"type": "ByteLevel"}, "model": {"merges": [], "vocab": {)" +
                                         vocab + "}}}"));
}

text::ParameterTypes TypesOf(std::string_view schema) {
  Json tools = Json::parse(R"([{"function": {"name": "f"}}])");
  Json parameters = Json::parse(schema, nullptr, /*allow_exceptions=*/false);
  if (parameters.is_object()) tools[0]["function"]["parameters"] = std::move(parameters);
  return text::ReadParameterTypes(tools);
}

void Run(std::string_view bytes) {
  Input input(bytes);
  const text::CallGrammar& grammar = kGrammars.at(input.Byte() % kGrammars.size())();
  const int64_t flags = input.Byte();
  const int64_t seed = input.Byte();
  text::ReplyOptions options{.include_stop_string = (flags & 4) != 0};
  if (const std::string_view stop = input.Field(); !stop.empty()) {
    options.stop_strings = {std::string(stop), std::string(stop.substr(stop.size() / 2))};
  }
  const text::ParameterTypes tools = TypesOf(input.Field());
  const auto syntax = std::make_shared<const text::ReplyMarkup>(
      text::ReplyMarkup{.reasoning = static_cast<text::ReplyMarkup::Reasoning>((flags & 3) % 3),
                        .follows_tag = (flags & 8) != 0,
                        .calls = &grammar,
                        .tools = (flags & 16) == 0 ? tools : text::ParameterTypes(),
                        .tags = (flags & 64) == 0 ? &text::kThinkTags : &text::kKimiTags});
  const std::string_view reply = input.rest();
  if (reply.empty()) return;

  const std::array cuts = {Cut{reply}, CutUp(reply, 1, seed), CutUp(reply, 24, seed)};
  Ids ids;
  for (const Cut& cut : cuts) {
    for (const std::string_view token : cut) ids.emplace(token, ids.size());
  }
  const text::Tokenizer tokenizer = TokenizerOf(ids);
  const auto read = [&](const Cut& cut) {
    return Read({tokenizer, syntax, options}, cut, ids, (flags & 32) != 0);
  };
  const Joined whole = read(cuts[0]);
  RINGLET_CHECK(read(cuts[1]) == whole);
  RINGLET_CHECK(read(cuts[2]) == whole);
}

std::vector<std::string> Seeds() {
  constexpr std::array<std::string_view, kGrammars.size()> kCalls = {
      R"(<｜DSML｜tool_calls><｜DSML｜invoke name="f"><｜DSML｜parameter name="n" string="false">)"
      R"([1]</｜DSML｜parameter><｜DSML｜ parameter name="s" string="true">é"</｜DSML｜ parameter>)"
      R"(</｜DSML｜invoke></｜DSML｜tool_calls>)",
      "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>f\n```json\n{\"n\": [1]}\n"
      "```<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
      R"(<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>f<｜tool▁sep｜>{"s": "é\""}<｜tool▁call▁end｜>)"
      "<｜tool▁calls▁end｜>",
      R"(<minimax:tool_call><invoke name="f"><parameter name="n">[1]</parameter></invoke>)"
      "</minimax:tool_call>",
      R"(<tool_call>{"arguments": {"s": "é"}, "name": "f"}</tool_call>)",
      "<tool_call>\n<function=f>\n<parameter=n>\n[1]\n</parameter>\n</function>\n</tool_call>",
      "<tool_call>f<arg_key>n</arg_key><arg_value>[1]</arg_value></tool_call>",
      R"(<|tool_call|>[{"name": "f", "arguments": "{\"n\": 1}"}, {"name": "g"}])",
      R"({"type": "function", "name": "f", "parameters": {}}; <function=f>{}</function>)",
      R"(<|open|>tools<|sep|><|open|>call tool="f&amp;" index="1"<|sep|><|open|>argument key="n" )"
      R"(type="array"<|sep|>[1]<|close|>argument<|sep|><|close|>call<|sep|><|open|>call tool="g")"
      "<|sep|><|open|>json<|sep|>{}<|close|>json<|sep|><|close|>call<|sep|><|close|>tools<|sep|>"};
  constexpr std::string_view kSchema =
      R"({"properties":{"n":{"anyOf":[{"$ref":"#/$defs/l"},{"enum":[1]}]}},)"
      R"("$defs":{"l":{"type":"array"}}})";
  std::vector<std::string> seeds;
  for (size_t i = 0; i < kCalls.size(); ++i) {
    seeds.push_back(fmt::format("{:c}{}{}", i, std::string(4, '\0'), kCalls.at(i)));
    seeds.push_back(fmt::format("{0:c}\x09\x01STOP{1}{2}{1}<think>\nHm.\n</think>\n\nSo\n{3} STOP.",
                                i, '\0', kSchema, kCalls.at(i)));
    seeds.push_back(fmt::format("{0:c}\x22\x01{1}{1}Hm.\n{2}\n</think>", i, '\0', kCalls.at(i)));
  }
  seeds.push_back(fmt::format(
      "{0:c}\x62\x01{1}{1}Hm.<|close|>think<|sep|><|open|>response<|sep|>So<|close|>response<|sep|>"
      "{2}<|close|>message<|sep|>",
      kCalls.size() - 1, '\0', kCalls.back()));
  return seeds;
}

}  // namespace

const Target kToolCalls = {"tool_calls", Run, Seeds};

}  // namespace ringlet::fuzz
