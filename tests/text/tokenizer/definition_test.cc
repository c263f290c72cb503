#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "tests/support/errors.h"
#include "tests/text/tokenizer/load.h"
#include "text/tokenizer/tokenizer.h"

namespace ringlet::text {
namespace {

using Json = nlohmann::json;

constexpr const char* kGoodFile = R"({
  "added_tokens": [{"id": 3, "content": "<s>", "special": true, "normalized": false,
                    "single_word": false, "lstrip": true, "rstrip": false}],
  "normalizer": {"type": "Sequence", "normalizers": [{"type": "NFC"}]},
  "pre_tokenizer": {"type": "Sequence", "pretokenizers": [
    {"type": "Split", "pattern": {"Regex": "a+b"}, "behavior": "Isolated", "invert": false},
    {"type": "Digits", "individual_digits": true},
    {"type": "ByteLevel", "add_prefix_space": false, "use_regex": false}]},
  "post_processor": {"type": "TemplateProcessing",
    "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}],
    "special_tokens": {"<s>": {"ids": [3]}}},
  "decoder": {"type": "ByteLevel"},
  "model": {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2}, "merges": [["a", "b"]]}
})";

Tokenizer LoadWith(const std::string& pointer, const std::string& value) {
  Json file = Json::parse(kGoodFile);
  file[Json::json_pointer(pointer)] = Json::parse(value);
  return LoadTokenizerText(file.dump());
}

TEST(TokenizerFile, ErrorsNameTheFileAndTheCause) {
  struct Case {
    const char *pointer, *value, *message;
  };
  const std::vector<Case> cases = {
      {"/model", "null", "model is missing"},
      {"/model/type", R"("Unigram")", R"(model.type is "Unigram", and Ringlet supports only)"},
      {"/model/byte_fallback", "true", "SentencePiece"},
      {"/model/dropout", "0.1", "without dropout"},
      {"/model/end_of_word_suffix", R"("</w>")", "without word affixes"},
      {"/model/unk_token", R"("a")", "all 256 bytes"},
      {"/model/vocab", "{}", "should hold tokens"},
      {"/model/vocab/b", "0", "another token has that id"},
      {"/model/vocab/b", "-1", "model.vocab.b is -1 but should be a token id"},
      {"/model/vocab/b", "4000000000", "token id below 4194304"},
      {"/model/merges/0", R"("a b a")", "should be a pair"},
      {"/model/merges/0", R"(["a"])", "model.merges[0]"},
      {"/model/merges/0", R"("a c")", R"("c" is not in the vocabulary)"},
      {"/model/merges/0", R"("b a")", R"("ba" is not in the vocabulary)"},
      {"/added_tokens/0/id", "9", "the tokens before it make it 3"},
      {"/added_tokens/0/single_word", "true", "added_tokens[0].single_word"},
      {"/added_tokens/0/content", R"(" ")", "not all white space"},
      {"/added_tokens/1", R"({"id": 4, "content": "<s>"})", "already listed"},
      {"/normalizer/normalizers/0/type", R"("NFKC")", R"(normalizers[0].type is "NFKC")"},
      {"/pre_tokenizer", "null", "one ByteLevel step"},
      {"/pre_tokenizer/pretokenizers/0/type", R"("Metaspace")", "Metaspace"},
      {"/pre_tokenizer/pretokenizers/3", R"({"type": "Digits"})", "pretokenizers[3].type"},
      {"/pre_tokenizer/pretokenizers/0/behavior", R"("Contiguous")", "Isolated and Removed"},
      {"/pre_tokenizer/pretokenizers/0/pattern/Regex", R"("(a")", "does not compile"},
      {"/pre_tokenizer/pretokenizers/0/pattern/Regex", R"("\\p{Nope}")", "Nope"},
      {"/post_processor/type", R"("RobertaProcessing")", "RobertaProcessing"},
      {"/post_processor/single", "[]", "has the text once"},
      {"/post_processor/special_tokens", "{}", "special_tokens.<s> is missing"},
      {"/post_processor/special_tokens/<s>/ids/0", "4", "no token has that id"},
      {"/decoder/type", R"("WordPiece")", "WordPiece"},
  };
  for (const Case& bad : cases) {
    EXPECT_THAT([&] { LoadWith(bad.pointer, bad.value); },
                FailsWith("tokenizer.json: ", bad.message));
  }
}

TEST(TokenizerFile, RefusesWhatIsNotATokenizer) {
  const ScratchFolder folder;
  EXPECT_THAT([&] { Tokenizer(folder.path() / "absent.json"); }, FailsWith("absent.json"));
  EXPECT_THAT([] { LoadTokenizerText(std::string(kGoodFile, 100)); }, FailsWith("not valid JSON"));
  EXPECT_THAT([] { LoadTokenizerText("[]"); }, FailsWith("JSON object"));
}

TEST(TokenizerFile, AnyValueAnywhereLoadsOrIsAnInputError) {
  const Json leaves = Json::parse(kGoodFile).flatten();
  for (const auto& leaf : leaves.items()) {
    for (Json::json_pointer at(leaf.key()); !at.empty(); at.pop_back()) {
      for (const char* value : {"null", "true", "-1", "7", "1e99", R"("")", "[]", "[[]]", "{}"}) {
        try {
          LoadWith(at.to_string(), value).Encode("aab 1 <s>é", true);
        } catch (const InputError& error) {
          EXPECT_THAT(error.what(), testing::HasSubstr("tokenizer.json: "));
        }
      }
    }
  }
}

TEST(TokenizerFile, IgnoresTruncation) {
  const Tokenizer tokenizer = LoadWith("/truncation", R"({"max_length": 1})");
  EXPECT_EQ(tokenizer.Encode("bbb", false).size(), 3);
}

TEST(TokenizerFile, AnExponentialPatternIsStopped) {
  const Tokenizer tokenizer =
      LoadWith("/pre_tokenizer/pretokenizers/0/pattern/Regex", R"re("(a|aa)+(?=\\d)")re");
  EXPECT_THAT([&] { tokenizer.Encode(std::string(100, 'a'), false); }, FailsWith("gave up"));
}

}  // namespace
}  // namespace ringlet::text
