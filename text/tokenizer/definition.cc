#include "text/tokenizer/definition.h"

#include <algorithm>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include <nlohmann/json.hpp>

#include "core/error.h"
#include "core/json_file.h"
#include "text/tokenizer/byte_alphabet.h"
#include "text/tokenizer/unicode.h"

namespace ringlet::text {
namespace {

using Json = nlohmann::json;
using IdOfSpelling = std::unordered_map<std::string_view, int32_t>;  // Views into the document.

constexpr std::string_view kByteLevelPattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

std::string Excerpt(const Json& value) {
  constexpr size_t kMaxSize = 60;
  const std::string text = value.dump(-1, ' ', /*ensure_ascii=*/true);
  return text.size() <= kMaxSize ? text : text.substr(0, kMaxSize) + "...";
}

bool IsId(const Json& value) {
  return value.is_number_unsigned() && value.get<uint64_t>() < kTokenIdLimit;
}

// A value and where it is, for checked reads. An absent member reads as null.
class Field {
 public:
  Field(const Json& value, std::string_view file, std::string name = "")
      : value_(&value), file_(file), name_(std::move(name)) {}

  const Json& json() const { return *value_; }
  bool absent() const { return value_->is_null(); }

  Field operator[](const std::string& key) const {
    static const Json null;
    const auto found = Object().find(key);
    return {found == Object().end() ? null : found->second, file_,
            name_.empty() ? key : name_ + "." + key};
  }
  Field Item(size_t index) const {
    return {Array()[index], file_, fmt::format("{}[{}]", name_, index)};
  }
  std::vector<Field> Items() const {
    std::vector<Field> items;
    items.reserve(Array().size());
    for (size_t i = 0; i < Array().size(); ++i) items.push_back(Item(i));
    return items;
  }

  const Json::object_t& Object() const { return As<Json::object_t>("an object"); }
  const Json::array_t& Array() const { return As<Json::array_t>("a list"); }
  const std::string& Text() const { return As<std::string>("a string"); }
  bool Flag(bool if_absent = false) const {
    return absent() ? if_absent : As<bool>("true or false");
  }
  int32_t Id() const {
    if (!IsId(*value_)) Malformed(fmt::format("should be a token id below {}", kTokenIdLimit));
    return value_->get<int32_t>();
  }

  [[noreturn]] void Malformed(std::string_view problem) const {
    throw InputError("{}: {} is {} but {}. Correct it or download the file again.", file_, name_,
                     Shown(), problem);
  }
  [[noreturn]] void Unsupported(std::string_view supported) const {
    throw InputError(
        "{}: {} is {}, and Ringlet supports only {}. Use a model whose tokenizer keeps to that.",
        file_, name_, Shown(), supported);
  }

 private:
  template <class T>
  const T& As(std::string_view kind) const {
    const T* typed = value_->get_ptr<const T*>();
    if (typed == nullptr) Malformed(fmt::format("should be {}", kind));
    return *typed;
  }
  std::string Shown() const { return absent() ? "missing" : Excerpt(*value_); }

  const Json* value_;
  std::string_view file_;
  std::string name_;
};

// The steps of a stage in order, with every Sequence opened. `members` names a Sequence's list.
std::vector<Field> StepsOf(const Field& stage, const std::string& members) {
  if (stage.absent()) return {};
  if (stage["type"].Text() != "Sequence") return {stage};
  std::vector<Field> steps;
  for (const Field& member : stage[members].Items()) {
    for (Field& step : StepsOf(member, members)) steps.push_back(std::move(step));
  }
  return steps;
}

void CheckModelOptions(const Field& model) {
  // The oldest files leave out the type.
  if (const Field type = model["type"]; !type.absent() && type.Text() != "BPE") {
    type.Unsupported("byte-level BPE");
  }
  if (const Field fallback = model["byte_fallback"]; fallback.Flag()) {
    fallback.Unsupported("byte-level BPE, not the SentencePiece kind");
  }
  if (const Field dropout = model["dropout"]; !dropout.absent() && dropout.json() != 0) {
    dropout.Unsupported("BPE without dropout");
  }
  for (const char* key : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (const Field affix = model[key]; !affix.absent() && !affix.Text().empty()) {
      affix.Unsupported("BPE without word affixes");
    }
  }
}

IdOfSpelling ReadVocabulary(const Field& vocab, std::vector<std::string>& spellings) {
  if (vocab.Object().empty()) vocab.Malformed("should hold tokens");
  IdOfSpelling ids(vocab.Object().size());
  spellings.resize(vocab.Object().size());
  for (const auto& [spelling, value] : vocab.Object()) {
    // Naming a field allocates, so the two long loops do it only on the way to an error.
    const size_t id = IsId(value) ? value.get<int32_t>() : vocab[spelling].Id();
    if (id >= spellings.size()) spellings.resize(id + 1);
    if (!spellings[id].empty()) vocab[spelling].Malformed("another token has that id");
    spellings[id] = spelling;
    ids.emplace(spelling, id);
  }
  return ids;
}

// Without an unknown token, a byte that has no token is dropped, which we also do.
void CheckUnknownTokenIsUnused(const Field& unknown, const IdOfSpelling& ids) {
  if (unknown.absent()) return;
  for (int byte = 0; byte < 256; ++byte) {
    if (!ids.contains(SpellBytes(std::string(1, static_cast<char>(byte))))) {
      unknown.Unsupported("an unknown token in a vocabulary that has all 256 bytes");
    }
  }
}

std::vector<Merge> ReadMerges(const Field& list, const IdOfSpelling& ids) {
  std::vector<Merge> merges;
  merges.reserve(list.Array().size());
  std::string joined;
  for (size_t i = 0; i < list.Array().size(); ++i) {
    const Json& entry = list.Array()[i];
    std::string_view left, right;
    if (entry.is_array() && entry.size() == 2 && entry[0].is_string() && entry[1].is_string()) {
      left = entry[0].get_ref<const std::string&>();
      right = entry[1].get_ref<const std::string&>();
    } else if (entry.is_string()) {
      const std::string_view line = entry.get_ref<const std::string&>();
      if (line.starts_with("#version")) continue;
      if (std::ranges::count(line, ' ') == 1) {
        left = line.substr(0, line.find(' '));
        right = line.substr(left.size() + 1);
      }
    }
    if (left.empty() || right.empty()) list.Item(i).Malformed("should be a pair of tokens");
    const auto id_of = [&](std::string_view spelling) {
      const auto found = ids.find(spelling);
      if (found == ids.end()) {
        list.Item(i).Malformed(fmt::format("{} is not in the vocabulary", Excerpt(spelling)));
      }
      return found->second;
    };
    merges.push_back({id_of(left), id_of(right), id_of(joined.assign(left).append(right))});
  }
  return merges;
}

std::vector<AddedToken> ReadAddedTokens(const Field& list, const IdOfSpelling& ids) {
  if (list.absent()) return {};
  std::vector<AddedToken> tokens;
  std::unordered_set<std::string> seen;
  auto next_id = static_cast<int32_t>(ids.size());
  for (const Field& entry : list.Items()) {
    AddedToken token{.id = entry["id"].Id(),
                     .text = entry["content"].Text(),
                     .special = entry["special"].Flag(),
                     .normalized = entry["normalized"].Flag(),
                     .takes_space_before = entry["lstrip"].Flag(),
                     .takes_space_after = entry["rstrip"].Flag()};
    if (token.text.empty()) continue;
    if (!seen.insert(token.text).second) entry["content"].Malformed("that is already listed");
    if (entry["single_word"].Flag()) entry["single_word"].Unsupported("false there");
    if ((token.takes_space_before || token.takes_space_after) &&
        TrimLeadingSpace(token.text).empty()) {
      entry["content"].Unsupported("lstrip and rstrip on tokens that are not all white space");
    }
    // Hugging Face numbers added tokens itself and overrules the file, so where the two disagree
    // nobody can tell which id the model was trained on.
    const auto known = ids.find(token.text);
    const int32_t implied_id = known == ids.end() ? next_id : known->second;
    if (token.id != implied_id) {
      entry["id"].Malformed(fmt::format("the tokens before it make it {}", implied_id));
    }
    next_id = std::max(next_id, token.id + 1);
    tokens.push_back(std::move(token));
  }
  return tokens;
}

bool ReadNfc(const Field& normalizer) {
  const std::vector<Field> steps = StepsOf(normalizer, "normalizers");
  for (const Field& step : steps) {
    if (step["type"].Text() != "NFC") step["type"].Unsupported("NFC and Sequence");
  }
  return !steps.empty();
}

SplitStep ReadSplit(const Field& step) {
  const Field pattern = step["pattern"];
  const bool literal = !pattern["String"].absent();
  SplitStep split{.pattern = pattern[literal ? "String" : "Regex"].Text(), .literal = literal};
  const Field behavior = step["behavior"];
  const bool invert = step["invert"].Flag();
  if (behavior.Text() == "Removed") {
    split.keep_matches = invert;
    split.keep_gaps = !invert;
  } else if (behavior.Text() != "Isolated") {
    behavior.Unsupported("Isolated and Removed");
  }
  return split;
}

std::vector<PreTokenizerStep> ReadPreTokenizer(const Field& stage) {
  constexpr std::string_view kSupported = "Split and Digits steps, then one ByteLevel step";
  std::vector<PreTokenizerStep> steps;
  bool byte_level = false;
  for (const Field& step : StepsOf(stage, "pretokenizers")) {
    const Field type = step["type"];
    if (byte_level) type.Unsupported(kSupported);
    if (type.Text() == "Split") {
      steps.emplace_back(ReadSplit(step));
    } else if (type.Text() == "Digits") {
      steps.emplace_back(DigitsStep{.individual = step["individual_digits"].Flag()});
    } else if (type.Text() == "ByteLevel") {
      byte_level = true;
      if (step["add_prefix_space"].Flag()) steps.emplace_back(PrefixSpaceStep{});
      if (step["use_regex"].Flag(/*if_absent=*/true)) {
        steps.emplace_back(SplitStep{.pattern = std::string(kByteLevelPattern)});
      }
    } else {
      type.Unsupported(kSupported);
    }
  }
  if (!byte_level) stage.Unsupported(kSupported);
  return steps;
}

void ReadTemplate(const Field& step, TokenizerDefinition& definition) {
  int texts = 0;
  for (const Field& part : step["single"].Items()) {
    if (const Field text = part["Sequence"]; !text.absent()) {
      if (text["id"].Text() != "A") text["id"].Malformed("should be \"A\"");
      ++texts;
      continue;
    }
    const std::string name = part["SpecialToken"]["id"].Text();
    for (const Field& id : step["special_tokens"][name]["ids"].Items()) {
      if (id.Id() >= definition.size) id.Malformed("no token has that id");
      (texts == 0 ? definition.ids_before : definition.ids_after).push_back(id.Id());
    }
  }
  if (texts != 1) step["single"].Unsupported("a template that has the text once");
}

void ReadPostProcessor(const Field& stage, TokenizerDefinition& definition) {
  int templates = 0;
  for (const Field& step : StepsOf(stage, "processors")) {
    const Field type = step["type"];
    if (type.Text() == "ByteLevel") continue;  // It changes only offsets.
    if (type.Text() != "TemplateProcessing" || ++templates > 1) {
      type.Unsupported("ByteLevel steps and one TemplateProcessing step");
    }
    ReadTemplate(step, definition);
  }
}

void CheckDecoder(const Field& stage) {
  const std::vector<Field> steps = StepsOf(stage, "decoders");
  if (steps.size() != 1 || steps[0]["type"].Text() != "ByteLevel") stage.Unsupported("ByteLevel");
}

}  // namespace

// `truncation` and `padding` are left over from training; transformers turns them off too.
TokenizerDefinition ReadTokenizerDefinition(const std::filesystem::path& tokenizer_json) {
  const Json document = ReadJsonObject(tokenizer_json);
  const Field root(document, tokenizer_json.native());
  const Field model = root["model"];
  CheckModelOptions(model);

  TokenizerDefinition definition;
  definition.nfc = ReadNfc(root["normalizer"]);
  definition.pre_tokenizer = ReadPreTokenizer(root["pre_tokenizer"]);
  CheckDecoder(root["decoder"]);

  const IdOfSpelling ids = ReadVocabulary(model["vocab"], definition.spellings);
  CheckUnknownTokenIsUnused(model["unk_token"], ids);
  definition.merges = ReadMerges(model["merges"], ids);
  definition.ignore_merges = model["ignore_merges"].Flag();
  definition.added_tokens = ReadAddedTokens(root["added_tokens"], ids);
  definition.size = std::ssize(definition.spellings);
  for (const AddedToken& token : definition.added_tokens) {
    definition.size = std::max(definition.size, int64_t{token.id} + 1);
  }
  ReadPostProcessor(root["post_processor"], definition);
  return definition;
}

}  // namespace ringlet::text
