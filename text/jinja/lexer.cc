#include "text/jinja/lexer.h"

#include <algorithm>
#include <charconv>
#include <optional>

#include "core/error.h"
#include "text/jinja/budget.h"
#include "text/jinja/text.h"
#include "text/tokenizer/utf8.h"

namespace ringlet::text::jinja {
namespace {

using Type = Token::Type;

bool IsDecimal(char c) { return c >= '0' && c <= '9'; }
bool IsInName(char c) {
  return IsDecimal(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

// Every line break becomes \n, and one at the very end is dropped.
std::string NormalizeLines(std::string_view source) {
  std::string out;
  for (size_t i = 0; i < source.size(); ++i) {
    if (!source.substr(i).starts_with("\r\n")) out += source[i] == '\r' ? '\n' : source[i];
  }
  if (out.ends_with('\n')) out.pop_back();
  return out;
}

// The length of the `{% name %}` that `text` starts with, up to its closing delimiter.
std::optional<size_t> MatchBareTag(std::string_view text, std::string_view name) {
  if (!text.starts_with("{%")) return std::nullopt;
  const bool sign = text.starts_with("{%-") || text.starts_with("{%+");
  std::string_view rest = StripLeft(text.substr(sign ? 3 : 2));
  if (!rest.starts_with(name)) return std::nullopt;
  rest = StripLeft(rest.substr(name.size()));
  if (!rest.starts_with("%}") && !rest.starts_with("-%}") && !rest.starts_with("+%}")) {
    return std::nullopt;
  }
  return text.size() - rest.size();
}

class Lexer {
 public:
  Lexer(std::string_view source, int& line) : source_(source), rest_(source), line_(line) {}

  std::vector<Token> Run() {
    while (true) {
      size_t at = rest_.find('{');
      while (at != std::string_view::npos && !IsOneOf(rest_.substr(at, 2), "{{ {% {#")) {
        at = rest_.find('{', at + 1);
      }
      ReadText(std::min(at, rest_.size()));
      if (rest_.empty()) break;
      if (rest_.starts_with("{#")) {
        SkipComment();
      } else if (const auto size = MatchBareTag(rest_, "raw")) {
        ReadRaw(*size);
      } else {
        ReadTag();
      }
    }
    Emit(Type::kEnd, "");
    return std::move(tokens_);
  }

 private:
  char Peek(size_t offset = 0) const { return offset < rest_.size() ? rest_[offset] : '\0'; }

  std::string_view Take(size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    line_ += static_cast<int>(std::ranges::count(taken, '\n'));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  bool Skip(std::string_view prefix) {
    return rest_.starts_with(prefix) && !Take(prefix.size()).empty();
  }
  void SkipSpace() { Take(rest_.size() - StripLeft(rest_).size()); }
  void Emit(Type type, std::string_view text) {
    tokens_.push_back({type, std::string(text), line_});
  }

  // Takes `size` bytes of text, less the whitespace that the tag after them removes.
  void ReadText(size_t size) {
    std::string_view text = rest_.substr(0, size);
    if (Peek(size + 2) == '-') {
      text = StripRight(text);
    } else if (size < rest_.size() && Peek(size + 1) != '{' && Peek(size + 2) != '+') {
      const size_t start = text.rfind('\n') + 1, offset = source_.size() - rest_.size();
      const bool starts_line = start > 0 || offset == 0 || source_[offset - 1] == '\n';
      if (starts_line && StripLeft(text.substr(start)).empty()) text = text.substr(0, start);
    }
    if (!text.empty()) Emit(Type::kText, text);
    Take(size);
  }

  void SkipOpening() { Take(Peek(2) == '-' || Peek(2) == '+' ? 3 : 2); }

  // Takes `delimiter`, if it is next, with its sign and the whitespace that it removes.
  bool SkipClosing(std::string_view delimiter, bool trim_newline) {
    const bool strip = Peek() == '-', keep = Peek() == '+' && delimiter != "}}";
    const size_t sign = strip || keep ? 1 : 0;
    if (!rest_.substr(sign).starts_with(delimiter)) return false;
    Take(sign + delimiter.size());
    if (strip) SkipSpace();
    if (sign == 0 && trim_newline) Skip("\n");
    return true;
  }

  void SkipComment() {
    SkipOpening();
    const size_t end = rest_.find("#}");
    if (end == std::string_view::npos) throw InputError("a comment is not closed");
    Take(end > 0 && (Peek(end - 1) == '-' || Peek(end - 1) == '+') ? end - 1 : end);
    SkipClosing("#}", /*trim_newline=*/true);
  }

  void ReadRaw(size_t tag_size) {
    Take(tag_size);
    if (Peek() == '+') throw InputError("'raw' cannot end with '+'");
    SkipClosing("%}", /*trim_newline=*/false);
    for (size_t at = 0; (at = rest_.find("{%", at)) != std::string_view::npos; ++at) {
      if (const auto size = MatchBareTag(rest_.substr(at), "endraw")) {
        ReadText(at);
        Take(*size);
        SkipClosing("%}", /*trim_newline=*/true);
        return;
      }
    }
    throw InputError("'raw' is not closed");
  }

  void ReadTag() {
    const bool block = rest_.starts_with("{%");
    const std::string_view closing = block ? "%}" : "}}";
    Emit(Type::kSymbol, rest_.substr(0, 2));
    SkipOpening();
    for (int open_braces = 0;;) {
      SkipSpace();
      if (const int line = line_; open_braces <= 0 && SkipClosing(closing, block)) {
        tokens_.push_back({Type::kSymbol, std::string(closing), line});
        return;
      }
      if (rest_.empty()) throw InputError("expected '{}' before the end", closing);
      open_braces += (Peek() == '{') - (Peek() == '}');
      ReadToken();
    }
  }

  void ReadToken() {
    if (IsDecimal(Peek())) {
      ReadNumber();
    } else if (IsInName(Peek())) {
      const int64_t size = std::ranges::find_if_not(rest_, IsInName) - rest_.begin();
      if (size > kMaxNameBytes) FailLimit(kMaxNameBytes, "bytes in a name");
      Emit(Type::kName, Take(size));
    } else if (Peek() == '"' || Peek() == '\'') {
      ReadString();
    } else if (IsOneOf(rest_.substr(0, 2), "== != <= >= // **")) {
      Emit(Type::kSymbol, Take(2));
    } else if (IsOneOf(rest_.substr(0, 1), "+ - * / % ~ [ ] ( ) { } < > = . : | ,")) {
      Emit(Type::kSymbol, Take(1));
    } else {
      throw InputError("unexpected character '{}'", Excerpt(rest_, 1));
    }
  }

  void ReadNumber() {
    std::string text;
    const auto take_digits = [&](size_t prefix) {
      if (!IsDecimal(Peek(prefix))) return false;
      text += Take(prefix);
      while (IsDecimal(Peek()) || (IsDecimal(Peek(1)) && Skip("_"))) text += Take(1);
      return true;
    };
    take_digits(0);
    bool real = false;
    if (tokens_.back().type != Type::kSymbol || tokens_.back().text != ".") {  // As in `rows.0.1`.
      real = Peek() == '.' && take_digits(1);
      if (Peek() == 'e' || Peek() == 'E') {
        real |= take_digits(Peek(1) == '+' || Peek(1) == '-' ? 2 : 1);
      }
    }
    Emit(real ? Type::kFloat : Type::kInteger, text);
  }

  void ReadString() {
    const std::string_view quote = Take(1);
    const int first_line = line_;
    std::string text;
    while (!Skip(quote)) {
      if (rest_.empty()) {
        line_ = first_line;
        throw InputError("a string is not closed");
      }
      if (Skip("\\")) {
        ReadEscape(text);
      } else {
        text += Take(1);
      }
    }
    tokens_.push_back({Type::kString, std::move(text), first_line});
  }

  // What follows a backslash, as Python reads it.
  void ReadEscape(std::string& text) {
    constexpr std::string_view kLetters = "\\'\"abfnrtv", kMeanings = "\\'\"\a\b\f\n\r\t\v";
    const char letter = Peek();
    uint32_t code = 0;
    const auto take_code = [&](size_t most_digits, int base) {
      const std::string_view digits = rest_.substr(0, most_digits);
      const auto read = std::from_chars(digits.data(), digits.data() + digits.size(), code, base);
      return Take(read.ptr - digits.data()).size();
    };
    if (const size_t which = kLetters.find(letter); which != std::string_view::npos) {
      Take(1);
      text += kMeanings[which];
    } else if (letter >= '0' && letter <= '7') {
      take_code(3, 8);
      AppendUtf8(code, text);
    } else if (Skip("x") || Skip("u") || Skip("U")) {
      const size_t digits = letter == 'x' ? 2 : letter == 'u' ? 4 : 8;
      if (take_code(digits, 16) != digits || code > 0x10FFFF || (code >= 0xD800 && code < 0xE000)) {
        throw InputError("the escape \\{} names no character", letter);
      }
      AppendUtf8(code, text);
    } else if (letter == 'N' || (letter & 0x80) != 0) {
      throw InputError("the escape \\{} is not supported", Excerpt(rest_, 1));
    } else if (!Skip("\n")) {
      text += '\\';
    }
  }

  std::string_view source_;
  std::string_view rest_;
  int& line_;
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> Tokenize(std::string_view source, int& line) {
  line = 1;
  if (std::ssize(source) > kMaxSourceBytes) FailLimit(kMaxSourceBytes, "bytes in a template");
  if (const size_t valid = ValidUtf8Prefix(source); valid < source.size()) {
    line += static_cast<int>(std::ranges::count(source.substr(0, valid), '\n'));
    throw InputError("the template is not valid UTF-8");
  }
  const std::string text = NormalizeLines(source);
  return Lexer(text, line).Run();
}

}  // namespace ringlet::text::jinja
