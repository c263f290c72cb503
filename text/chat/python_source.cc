#include "text/chat/python_source.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "core/error.h"
#include "text/chat/spaces.h"
#include "text/tokenizer/utf8.h"

namespace ringlet::text {
namespace {

using Constants = std::map<std::string, std::string>;

// A constant that is added to itself line after line would otherwise fill the memory.
constexpr size_t kMaxCopiedBytes = 1 << 20;

struct Token {
  enum class Kind { kWord, kString, kOther };

  Kind kind = Kind::kOther;
  std::string text;  // A string's value. Empty for one that we cannot read, which is kOther.

  bool Is(std::string_view sign) const { return kind == Kind::kOther && text == sign; }
};

bool IsWordByte(char byte) {
  return std::isalnum(static_cast<unsigned char>(byte)) != 0 || byte == '_';
}

std::optional<std::string> Unescaped(std::string_view body) {
  constexpr std::string_view kLetters = "\\'\"abfnrtv";
  constexpr std::string_view kMeanings = "\\'\"\a\b\f\n\r\t\v";
  std::string text;
  for (size_t i = 0; i < body.size(); ++i) {
    if (body[i] != '\\' || i + 1 == body.size()) {
      text += body[i];
      continue;
    }
    const char letter = body[++i];
    if (const size_t known = kLetters.find(letter); known != std::string_view::npos) {
      text += kMeanings[known];
    } else if (letter == 'x' || letter == 'u' || letter == 'U') {
      const size_t size = letter == 'x' ? 2 : letter == 'u' ? 4 : 8;
      const std::string_view digits = body.substr(i + 1, size);
      uint32_t code = 0;
      const char* end = std::from_chars(digits.begin(), digits.end(), code, 16).ptr;
      const bool is_character = code <= 0x10FFFF && (code < 0xD800 || code > 0xDFFF);
      if (static_cast<size_t>(end - digits.begin()) != size || !is_character) return std::nullopt;
      AppendUtf8(code, text);
      i += size;
    } else if (letter == 'N' || (letter >= '0' && letter <= '7')) {
      return std::nullopt;
    } else if (letter != '\n') {
      text += {'\\', letter};
    }
  }
  return text;
}

// `rest` begins at the opening quote.
Token TakeString(std::string_view prefix, std::string_view& rest) {
  const std::string triple(3, rest.front());
  const std::string quote = rest.starts_with(triple) ? triple : triple.substr(2);
  rest.remove_prefix(quote.size());
  size_t size = 0;
  while (size < rest.size() && !rest.substr(size).starts_with(quote)) {
    size += rest[size] == '\\' ? 2 : 1;
  }
  const bool closed = size < rest.size();
  const std::string_view body = rest.substr(0, size);
  rest.remove_prefix(closed ? size + quote.size() : rest.size());
  std::optional<std::string> value;
  if (prefix.empty()) value = Unescaped(body);
  if (prefix == "r") value = std::string(body);
  return closed && value ? Token{Token::Kind::kString, *value} : Token{};
}

// Takes one logical line, which goes on while a bracket is open.
std::vector<Token> TakeLine(std::string_view& rest) {
  std::vector<Token> tokens;
  int64_t depth = 0;
  while (!rest.empty()) {
    const size_t word_size = std::find_if_not(rest.begin(), rest.end(), IsWordByte) - rest.begin();
    const std::string_view word = rest.substr(0, word_size);
    rest.remove_prefix(word_size);
    const char next = rest.empty() ? '\n' : rest.front();
    if (next == '"' || next == '\'') {
      tokens.push_back(TakeString(word, rest));
    } else if (!word.empty()) {
      tokens.push_back({Token::Kind::kWord, std::string(word)});
    } else if (next == '#') {
      rest.remove_prefix(std::min(rest.size(), rest.find('\n')));
    } else if (rest.starts_with("\\\n")) {
      rest.remove_prefix(2);
    } else {
      rest.remove_prefix(1);
      if (next == '\n' && depth <= 0) break;
      if (next == '(' || next == '[' || next == '{') ++depth;
      if (next == ')' || next == ']' || next == '}') --depth;
      if (!IsSpace(next)) tokens.push_back({Token::Kind::kOther, std::string{next}});
    }
  }
  return tokens;
}

class ConstantReader {
 public:
  explicit ConstantReader(Constants& constants) : constants_(constants) {}

  void Read(std::span<const Token> line) {
    const auto equals = Find(line, "=");
    if (equals == line.end() || line[0].kind != Token::Kind::kWord) return;
    if (!line[1].Is("=") && !line[1].Is(":")) return;
    const std::string& name = line[0].text;
    std::span<const Token> value(equals + 1, line.end());
    if (value.size() < 2 || !value.front().Is("{") || !value.back().Is("}")) {
      Assign(name, value);
      return;
    }
    for (value = value.subspan(1, value.size() - 2); !value.empty();) {
      const std::span<const Token> entry(value.begin(), Find(value, ","));
      if (entry.size() > 2 && entry[0].kind == Token::Kind::kString && entry[1].Is(":")) {
        Assign(fmt::format("{:.256}[{}]", name, entry[0].text), entry.subspan(2));
      }
      value = value.subspan(std::min(value.size(), entry.size() + 1));
    }
  }

 private:
  static std::span<const Token>::iterator Find(std::span<const Token> tokens,
                                               std::string_view sign) {
    return std::ranges::find_if(tokens, [&](const Token& token) { return token.Is(sign); });
  }

  void Assign(const std::string& name, std::span<const Token> expression) {
    if (std::optional<std::string> value = Evaluate(expression)) {
      constants_[name] = std::move(*value);
    } else {
      constants_.erase(name);
    }
  }

  // Brackets cannot change a sum of strings, so they are passed over.
  std::optional<std::string> Evaluate(std::span<const Token> expression) {
    if (expression.size() == 1 && expression[0].kind == Token::Kind::kWord &&
        expression[0].text.find_first_not_of("0123456789") == std::string::npos) {
      return expression[0].text;
    }
    std::string sum;
    for (const Token& token : expression) {
      if (token.kind == Token::Kind::kString) {
        sum += token.text;
      } else if (token.kind == Token::Kind::kWord) {
        const auto earlier = constants_.find(token.text);
        if (earlier == constants_.end()) return std::nullopt;
        copied_bytes_ += earlier->second.size();
        if (copied_bytes_ > kMaxCopiedBytes) return std::nullopt;
        sum += earlier->second;
      } else if (!token.Is("(") && !token.Is(")") && !token.Is("+")) {
        return std::nullopt;
      }
    }
    return sum;
  }

  Constants& constants_;
  size_t copied_bytes_ = 0;
};

}  // namespace

PythonSource ReadPythonSource(std::string_view text) {
  std::string with_newlines(text);
  std::erase(with_newlines, '\r');  // As Python reads a file checked out on Windows.
  PythonSource source;
  ConstantReader constants(source.constants);
  std::string* function = nullptr;
  for (std::string_view rest = with_newlines; !rest.empty();) {
    const std::string_view start = rest;
    const std::vector<Token> line = TakeLine(rest);
    if (line.size() > 1 && !IsSpace(start.front())) {
      function = line[0].text == "def" ? &source.functions[line[1].text] : nullptr;
      constants.Read(line);
    }
    if (function != nullptr) *function += start.substr(0, start.size() - rest.size());
  }
  return source;
}

std::string FillPythonFields(std::string_view format, const Constants& fields) {
  std::string text;
  while (!format.empty()) {
    const bool doubled = format.starts_with("{{") || format.starts_with("}}");
    if (doubled || format.front() != '{') {
      text += format.front();
      format.remove_prefix(doubled ? 2 : 1);
      continue;
    }
    const size_t end = format.find('}');
    const std::string name(format.substr(1, end - 1));
    const auto field = fields.find(name);
    if (end == std::string_view::npos || field == fields.end()) {
      throw InputError("it has a placeholder, {{{:.40}}}, that Ringlet does not know", name);
    }
    text += field->second;
    format.remove_prefix(end + 1);
  }
  return text;
}

}  // namespace ringlet::text
