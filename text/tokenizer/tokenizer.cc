#include "text/tokenizer/tokenizer.h"

#include <algorithm>
#include <optional>

#include "core/error.h"
#include "core/units.h"
#include "text/tokenizer/added_tokens.h"
#include "text/tokenizer/bpe.h"
#include "text/tokenizer/byte_alphabet.h"
#include "text/tokenizer/definition.h"
#include "text/tokenizer/pre_tokenizer.h"
#include "text/tokenizer/tiktoken.h"
#include "text/tokenizer/unicode.h"
#include "text/tokenizer/utf8.h"

namespace ringlet::text {
namespace {

// Positions in a piece are 32-bit, and NFC can triple a text.
constexpr int64_t kMaxTextBytes = 256 * kMiB;

bool IsControlToken(const AddedToken& token) {
  if (token.special) return true;
  for (std::string_view rest = token.text; !rest.empty();) {
    const Utf8Unit unit = FirstUtf8Unit(rest);
    const bool joins_words = unit.code_point == '-' || unit.code_point == '\'';
    if (IsPunctuationOrSymbol(unit.code_point) && !joins_words) return true;
    rest.remove_prefix(unit.size);
  }
  return false;
}

void CheckEncodable(std::string_view text) {
  if (std::ssize(text) > kMaxTextBytes) {
    throw InputError("The text is {} long, and the tokenizer takes at most {}. Shorten it.",
                     FormatBytes(std::ssize(text)), FormatBytes(kMaxTextBytes));
  }
  if (const size_t valid = ValidUtf8Prefix(text); valid < text.size()) {
    throw InputError("The text is not valid UTF-8 at byte {}. Convert it to UTF-8.", valid);
  }
}

}  // namespace

struct Tokenizer::Parts {
  explicit Parts(const TokenizerDefinition& definition)
      : nfc(definition.nfc),
        pre_tokenizer(definition.pre_tokenizer),
        bpe(definition),
        ids_before(definition.ids_before),
        ids_after(definition.ids_after),
        bytes_of_id(definition.size),
        is_literal(definition.size),
        is_special(definition.size),
        is_control(definition.size) {
    for (size_t id = 0; id < definition.spellings.size(); ++id) Spell(id, definition.spellings[id]);
    for (AddedToken token : definition.added_tokens) {
      if (token.normalized && nfc) token.text = ToNfc(token.text);
      (token.normalized ? normalized_tokens : raw_tokens).Add(token);
      Spell(token.id, token.text);
      is_special[token.id] = token.special;
      is_control[token.id] = IsControlToken(token);
    }
  }

  // Hugging Face reads every token in the byte alphabet if it can, even an added one.
  void Spell(size_t id, const std::string& spelling) {
    const std::optional<std::string> bytes = SpelledBytes(spelling);
    bytes_of_id[id] = bytes.value_or(spelling);
    is_literal[id] = !bytes;
  }

  std::string Normalized(std::string_view raw) const { return nfc ? ToNfc(raw) : std::string(raw); }

  // A control token may be in the BPE vocabulary too. It is then spelled byte by byte.
  void AppendAsText(std::string_view piece, std::vector<int32_t>& ids) const {
    const size_t before = ids.size();
    bpe.Append(piece, ids);
    if (std::none_of(ids.begin() + before, ids.end(), [&](int32_t id) { return is_control[id]; })) {
      return;
    }
    ids.resize(before);
    for (const char byte : piece) bpe.Append({&byte, 1}, ids);
  }

  AddedTokenFinder raw_tokens;
  bool nfc;
  AddedTokenFinder normalized_tokens;
  PreTokenizer pre_tokenizer;
  Bpe bpe;
  std::vector<int32_t> ids_before, ids_after;
  std::vector<std::string> bytes_of_id;
  std::vector<bool> is_literal;  // Not spelled in the byte alphabet.
  std::vector<bool> is_special;
  std::vector<bool> is_control;
};

Tokenizer::Tokenizer(const std::filesystem::path& file) {
  const TokenizerDefinition definition =
      file.extension() == ".model" ? ReadTiktokenDefinition(file) : ReadTokenizerDefinition(file);
  try {
    parts_ = std::make_unique<const Parts>(definition);
  } catch (const InputError& error) {
    throw InputError("{}: {}", file.string(), error.what());
  }
}

Tokenizer::Tokenizer(Tokenizer&&) noexcept = default;
Tokenizer& Tokenizer::operator=(Tokenizer&&) noexcept = default;
Tokenizer::~Tokenizer() = default;

std::vector<int32_t> Tokenizer::Encode(std::string_view text, bool add_special_tokens) const {
  CheckEncodable(text);
  const Parts& parts = *parts_;
  std::vector<int32_t> ids;
  const AddedTokenFinder::Filter any = [](int32_t, std::string_view) { return true; };
  const auto encode_piece = [&](std::string_view piece) { parts.bpe.Append(piece, ids); };
  const auto encode_plain = [&](std::string_view plain) {
    parts.pre_tokenizer.ForEachPiece(plain, encode_piece);
  };
  const auto encode_raw = [&](std::string_view raw) {
    parts.normalized_tokens.Encode(parts.Normalized(raw), any, ids, encode_plain);
  };

  if (add_special_tokens) ids = parts.ids_before;
  parts.raw_tokens.Encode(text, any, ids, encode_raw);
  if (add_special_tokens) ids.insert(ids.end(), parts.ids_after.begin(), parts.ids_after.end());
  return ids;
}

std::vector<int32_t> Tokenizer::Encode(const MarkedText& prompt) const {
  CheckEncodable(prompt.text());
  const Parts& parts = *parts_;
  std::vector<int32_t> ids;
  const AddedTokenFinder::Filter ordinary = [&](int32_t id, std::string_view) {
    return !parts.is_control[id];
  };
  const AddedTokenFinder::Filter trusted = [&](int32_t id, std::string_view place) {
    return parts.is_control[id] && prompt.IsTrusted(place);
  };
  const AddedTokenFinder::Filter either = [&](int32_t id, std::string_view place) {
    return ordinary(id, place) || trusted(id, place);
  };
  const auto encode_piece = [&](std::string_view piece) { parts.AppendAsText(piece, ids); };
  const auto encode_plain = [&](std::string_view plain) {
    parts.pre_tokenizer.ForEachPiece(plain, encode_piece);
  };
  const auto encode_text = [&](std::string_view text) {
    parts.normalized_tokens.Encode(parts.Normalized(text), ordinary, ids, encode_plain);
  };
  // Every control token is cut out before normalising, which would move the marks, and could fuse
  // a token's last character with a client's combining mark.
  prompt.ForEachSegment([&](std::string_view segment) {
    parts.raw_tokens.Encode(segment, either, ids, [&](std::string_view raw) {
      parts.normalized_tokens.Encode(raw, trusted, ids, encode_text);
    });
  });
  return ids;
}

std::vector<int32_t> Tokenizer::ControlTokensIn(std::string_view text) const {
  std::vector<int32_t> ids;
  const AddedTokenFinder::Filter control = [&](int32_t id, std::string_view) {
    return IsControl(id);
  };
  parts_->raw_tokens.Encode(text, control, ids, [&](std::string_view raw) {
    parts_->normalized_tokens.Encode(raw, control, ids, [](std::string_view) {});
  });
  return ids;
}

std::string_view Tokenizer::TokenBytes(int32_t id) const {
  if (id < 0 || id >= size()) return {};
  return parts_->bytes_of_id[id];
}

std::string Tokenizer::TokenSpelling(int32_t id) const {
  const std::string_view bytes = TokenBytes(id);
  return bytes.empty() || parts_->is_literal[id] ? std::string(bytes) : SpellBytes(bytes);
}

bool Tokenizer::IsSpecial(int32_t id) const {
  return id >= 0 && id < size() && parts_->is_special[id];
}

bool Tokenizer::IsControl(int32_t id) const {
  return id >= 0 && id < size() && parts_->is_control[id];
}

int64_t Tokenizer::size() const { return std::ssize(parts_->bytes_of_id); }

}  // namespace ringlet::text
