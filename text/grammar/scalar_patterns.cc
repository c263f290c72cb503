#include "text/grammar/scalar_patterns.h"

#include <json_schema_converter.h>  // XGrammar's, for ranges of numbers.

#include <cmath>
#include <map>

#include <fmt/ranges.h>

#include "text/chat/members.h"

namespace ringlet::text {
namespace {

using ValueType = nlohmann::ordered_json::value_t;

constexpr int64_t kMaxMultiples = 1024;
constexpr double kLargestBound = 0x1p53;  // Clients read numbers as doubles.

// Each is a part of what its standard allows: the part that validators agree on.
const std::map<std::string, std::string>& FormatPatterns() {
  static const std::map<std::string, std::string> kPatterns = [] {
    const std::string leap = R"((0[48]|[2468][048]|[13579][26]))";
    const std::string date =
        R"(([1-9]\d{3}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|)"
        R"((0[13578]|1[02])-31)|([1-9]\d)" +
        leap + "|([2468][048]|[13579][26])00)-02-29)";
    const std::string time =
        R"(([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,6})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d))";
    const std::string label = "[A-Za-z0-9]+(-[A-Za-z0-9]+)*";
    const std::string byte = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
    const std::string group = "[0-9a-fA-F]{1,4}";
    const std::string uri = R"(https?://[a-z0-9][\w.~:/?#@!$&'()*+,;=%-]*)";
    const std::string hours = R"(T(\d+H(\d+M(\d+S)?)?|\d+M(\d+S)?|\d+S))";
    return std::map<std::string, std::string>{
        {"date", date},
        {"time", time},
        {"date-time", date + "T" + time},
        {"duration",
         R"(P((\d+Y(\d+M(\d+D)?)?|\d+M(\d+D)?|\d+D)()" + hours + ")?|" + hours + R"(|\d+W))"},
        {"email", R"([\w+-]+(\.[\w+-]+)*@()" + label + R"(\.)+[A-Za-z]{2,})"},
        {"hostname", label + R"((\.)" + label + ")*"},
        {"ipv4", byte + R"((\.)" + byte + "){3}"},
        {"ipv6", fmt::format("{0}(:{0}){{7}}|({0}(:{0}){{0,2}})?::({0}(:{0}){{0,3}})?", group)},
        {"uri", uri},
        {"uri-reference", uri},
        {"uuid", "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"},
        {"uuid4", "[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}"},
        {"base64",
         "([A-Za-z0-9+/]{4})*([A-Za-z0-9+/][AQgw]==|[A-Za-z0-9+/]{2}[AEIMQUYcgkosw048]=)?"},
        // These say what a string is for, and allow any.
        {"binary", R"([\s\S]*)"},
        {"password", R"([\s\S]*)"},
        {"path", R"([\s\S]*)"}};
  }();
  return kPatterns;
}

std::optional<std::string> OnlyText(const SchemaParts& schema, std::string_view keyword) {
  std::optional<std::string> text;
  for (const auto* value : schema.All(keyword, ValueType::string)) {
    if (text && *text != TextOf(*value)) RefuseKeyword(keyword, "is given twice for one value");
    text = TextOf(*value);
  }
  return text;
}

Pattern UnlimitedPattern(const SchemaParts& schema) {
  if (const std::optional<std::string> source = OnlyText(schema, "pattern")) {
    try {
      return Pattern::ParseSearch(*source);
    } catch (const Unenforceable& error) {
      throw Unenforceable("has a `pattern` that {}", error.what());
    }
  }
  const std::optional<std::string> format = OnlyText(schema, "format");
  if (!format) return Pattern::AnyText();
  const auto known = FormatPatterns().find(*format);
  if (known == FormatPatterns().end())
    RefuseKeyword("format", fmt::format("cannot be enforced for {:.40}", *format));
  return Pattern::Parse(known->second);
}

// `outward` is the sign of the side that the bound limits.
std::optional<double> ValueOf(const SchemaParts::Bound& bound, int outward) {
  if (bound.value == nullptr) return std::nullopt;
  const auto value = bound.value->get<double>();
  if (value * outward <= -kLargestBound)
    RefuseKeyword(outward > 0 ? "maximum" : "minimum", "leaves only numbers beyond 2^53");
  return std::clamp(value, -kLargestBound + 1, kLargestBound - 1);
}

std::optional<Pattern> IntegerPattern(const SchemaParts& schema) {
  const SchemaParts::Bound lowest = schema.Lowest(), highest = schema.Highest();
  std::optional<int64_t> low, high;
  if (const auto value = ValueOf(lowest, -1))
    low = std::llround(lowest.exclusive ? std::floor(*value) + 1 : std::ceil(*value));
  if (const auto value = ValueOf(highest, 1))
    high = std::llround(highest.exclusive ? std::ceil(*value) - 1 : std::floor(*value));
  if (low && high && *low > *high) return std::nullopt;

  const auto steps = schema.All("multipleOf", ValueType::number_float);
  if (steps.empty() || (steps.size() == 1 && *steps[0] == 1)) {
    return Pattern::Parse(low || high ? xgrammar::GenerateRangeRegex(low, high)
                                      : R"(0|-?[1-9]\d{0,17})");
  }
  const auto step = static_cast<int64_t>(std::clamp(steps[0]->get<double>(), 0.0, kLargestBound));
  if (steps.size() > 1 || *steps[0] != step || step == 0 || !low || !high ||
      (*high - *low) / step >= kMaxMultiples) {
    RefuseKeyword("multipleOf",
                  fmt::format("can be enforced only if it is whole, and minimum and maximum leave "
                              "at most {} multiples",
                              kMaxMultiples));
  }
  Pattern multiples{Pattern::Kind::kChoice};
  for (int64_t value = *low / step * step; value <= *high; value += step) {
    if (value >= *low) multiples.parts.push_back(Pattern::Parse(std::to_string(value)));
  }
  return multiples;
}

}  // namespace

std::optional<Pattern> StringPattern(const SchemaParts& schema) {
  const int64_t shortest = schema.Least("minLength"), longest = schema.Most("maxLength");
  if (shortest > longest) return std::nullopt;
  Pattern pattern = UnlimitedPattern(schema);
  if (!pattern.LimitLength(shortest, longest)) {
    RefuseKeyword(longest < Pattern::kUnbounded ? "maxLength" : "minLength",
                  "cannot be enforced beside this pattern or format");
  }
  return pattern;
}

std::optional<Pattern> NumberPattern(const SchemaParts& schema) {
  if (!schema.Allows("number") || schema.Has("multipleOf")) return IntegerPattern(schema);
  const SchemaParts::Bound lowest = schema.Lowest(), highest = schema.Highest();
  const std::optional<double> low = ValueOf(lowest, -1), high = ValueOf(highest, 1);
  if (!low && !high) return Pattern::Parse(R"(-?(0|[1-9]\d{0,17})(\.\d{1,20})?([eE][+-]?\d\d?)?)");
  if (low && high && (*low > *high || (*low == *high && (lowest.exclusive || highest.exclusive))))
    return std::nullopt;
  const std::string range =
      xgrammar::GenerateFloatRangeRegex(low, high, lowest.exclusive, highest.exclusive);
  if (range.find_first_of("0123456789") == std::string::npos)
    RefuseKeyword("minimum", "leaves, with the maximum, no number of six decimals");
  return Pattern::Parse(range);
}

bool LimitsStrings(const SchemaParts& schema) {
  return schema.Has("pattern") || schema.Has("format") || schema.Has("minLength") ||
         schema.Has("maxLength");
}

bool LimitsNumbers(const SchemaParts& schema) {
  return schema.Lowest().value != nullptr || schema.Highest().value != nullptr ||
         schema.Has("multipleOf");
}

}  // namespace ringlet::text
