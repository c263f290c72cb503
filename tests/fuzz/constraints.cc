// The input is a JSON schema if it is an object, and otherwise a regular expression.
#include "core/hash.h"
#include "tests/fuzz/target.h"
#include "text/grammar/compiler.h"
#include "text/grammar/pattern.h"
#include "text/grammar/schema_writer.h"

namespace ringlet::fuzz {
namespace {

using Json = nlohmann::ordered_json;

// Larger grammars would only slow the search down.
constexpr size_t kMaxCompiledBytes = 8192;

text::GrammarCompiler& ByteCompiler() {
  static text::GrammarCompiler compiler = [] {
    auto tokens = std::make_shared<text::TokenTable>();
    for (int byte = 0; byte < 0xFF; ++byte) {
      tokens->bytes += static_cast<char>(byte);
      tokens->ends.push_back(byte + 1);
    }
    return text::GrammarCompiler(tokens, [](int64_t) { return true; });
  }();
  return compiler;
}

// Any way through the grammar of a schema that comes to an end is JSON.
void Walk(const std::string& ebnf, bool is_json, uint64_t seed) {
  text::GrammarMatcher matcher(ByteCompiler().Compile({{}, {ebnf}}));
  std::string answer;
  while (!matcher.complete() && answer.size() < 200) {
    const std::span<const uint32_t> mask = matcher.NextTokens();
    std::string allowed;
    for (int byte = 0; byte < 0xFF; ++byte) {
      if ((mask[byte / 32] >> byte % 32 & 1) != 0) allowed += static_cast<char>(byte);
    }
    if (allowed.empty()) return;
    seed = Mix(seed, answer.size());
    const bool quotes = seed % 4 == 0 && allowed.find('"') != std::string::npos;
    answer += quotes ? '"' : allowed[seed / 4 % allowed.size()];
    RINGLET_CHECK(matcher.Accept(static_cast<uint8_t>(answer.back())));
  }
  RINGLET_CHECK(!is_json || !matcher.complete() || Json::accept(answer));
}

void Run(std::string_view input) {
  if (std::ranges::count(input, '[') + std::ranges::count(input, '{') > 64) return;
  const Json schema = Json::parse(input, nullptr, /*allow_exceptions=*/false);
  text::Ebnf ebnf;
  text::Expr root;
  if (schema.is_object()) {
    text::SchemaWriter writer(ebnf);
    const text::TaggedArguments tags{
        [](const std::string&, std::string_view) { return text::Literal("<"); },
        text::Literal("</>"),
        {"</>"}};
    writer.Arguments(schema, /*strict=*/false, &tags);
    root = text::SchemaWriter(ebnf).Value(schema);
  } else {
    root = text::WritePattern(ebnf, text::Pattern::ParseSearch(input), {}, text::kEpsilon);
  }
  const std::string source = std::move(ebnf).Finish(root);
  if (root.empty() || source.size() > kMaxCompiledBytes) return;
  try {
    Walk(source, schema.is_object(), MixText(0, input));
  } catch (const InputError& error) {
    throw std::logic_error(error.what());  // We wrote that grammar.
  }
}

std::vector<std::string> Seeds() {
  return {
      R"(^(?:a|[^b-d\s]{2,3}?)+\.\d\u00e9\x41(?<n>\w*)$)",
      R"({"type": "object", "properties": {"a": {"$ref": "#"}, "b": {"enum": [1, "x"]}},
          "required": ["b"], "additionalProperties": {"type": "null"}, "maxProperties": 3})",
      R"({"prefixItems": [{"const": 1}], "items": {"type": "boolean"}, "minItems": 2, "maxItems": 4})",
      R"({"oneOf": [{"type": "string", "pattern": "^a+$", "maxLength": 9, "minLength": 2},
          {"type": "integer", "minimum": 3, "exclusiveMaximum": 40, "multipleOf": 7}]})",
      R"({"allOf": [{"type": "number", "maximum": 0.5}], "anyOf": [true, {"format": "ipv4"}]})",
      R"({"type": "object", "propertyNames": {"maxLength": 300}, "minProperties": 1})"};
}

}  // namespace

const Target kConstraints = {"constraints", Run, Seeds};

}  // namespace ringlet::fuzz
