#include "model/engram/token_map.h"

#include <string>
#include <string_view>
#include <unordered_map>

#include "core/error.h"
#include "model/engram/token_key.h"
#include "text/tokenizer/utf8.h"

namespace ringlet::model {
namespace {

// DeepSeek tells a broken character by the U+FFFD that it decodes to, so a real one counts too.
bool LooksBroken(std::string_view bytes) {
  return text::ValidUtf8Prefix(bytes) < bytes.size() ||
         bytes.find("\uFFFD") != std::string_view::npos;
}

}  // namespace

std::vector<int32_t> MakeTokenMap(const text::Tokenizer& tokenizer, int64_t vocabulary) {
  std::unordered_map<std::string, int32_t> number_of_key(tokenizer.size());
  std::vector<int32_t> map;
  for (int32_t id = 0; id < vocabulary; ++id) {
    const std::string_view bytes = tokenizer.TokenBytes(id);
    if (bytes.empty()) {
      throw InputError(
          "tokenizer.json has no token with id {}, and Engram needs the text of all {} ids. Use "
          "the "
          "tokenizer that was published with this model.",
          id, vocabulary);
    }
    const std::string key = LooksBroken(bytes) ? tokenizer.TokenSpelling(id) : TokenKey(bytes);
    map.push_back(number_of_key.try_emplace(key, number_of_key.size()).first->second);
  }
  return map;
}

}  // namespace ringlet::model
