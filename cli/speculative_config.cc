#include "cli/speculative_config.h"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "core/error.h"

namespace ringlet::cli {
namespace {

constexpr int32_t kDefaultDrafts = 5;
constexpr int32_t kDefaultMtpDrafts = 3;  // Each costs a pass of its layer and of the LM head.
constexpr int32_t kDefaultShortestMatch = 3;
constexpr int32_t kDefaultLongestMatch = 5;
constexpr int32_t kMaxMatch = 64;

[[noreturn]] void Refuse(std::string_view problem) {
  throw InputError("--speculative-config {}", problem);
}

// Removes the key, so that what is left at the end is unknown.
int32_t Take(nlohmann::json& object, const char* key, int32_t fallback, int32_t most) {
  const nlohmann::json value = std::move(object[key]);
  object.erase(key);
  if (value.is_null()) return fallback;
  if (value.is_number_unsigned() && value >= 1 && value <= most) return value.get<int32_t>();
  Refuse(fmt::format("has a {} that is out of range. Use a whole number from 1 to {}.", key, most));
}

Speculation::Method MethodNamed(const nlohmann::json& name) {
  if (name == "ngram") return Speculation::Method::kNgram;
  if (name == "dspark") return Speculation::Method::kDspark;
  // vLLM also takes a name for each family, such as deepseek_mtp.
  if (name == "mtp" || (name.is_string() && name.get<std::string>().ends_with("_mtp")))
    return Speculation::Method::kMtp;
  Refuse(fmt::format(
      R"(has no method that Ringlet knows: {:.40}. Set "method" to "ngram", "mtp" or "dspark", or leave it out.)",
      name.dump()));
}

}  // namespace

Speculation ParseSpeculativeConfig(std::string_view text) {
  nlohmann::json object = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!object.is_object()) {
    Refuse(R"(is not a JSON object. Write it as '{"method": "ngram"}', quotes and all.)");
  }
  const Speculation::Method method = MethodNamed(object["method"]);
  const bool ngram = method == Speculation::Method::kNgram;
  // Besides the method, those with which vLLM tunes how its drafter runs.
  for (const char* key :
       {"method", "attention_backend", "disable_padded_drafter_batch", "draft_sample_method",
        "draft_tensor_parallel_size", "enforce_eager", "moe_backend"})
    object.erase(key);
  const int32_t usual = method == Speculation::Method::kMtp ? kDefaultMtpDrafts : kDefaultDrafts;
  Speculation speculation{method, Take(object, "num_speculative_tokens", usual, kMaxDrafts)};
  if (ngram) {
    const int32_t longest = Take(object, "prompt_lookup_max", 0, kMaxMatch);
    const int32_t limit = longest > 0 ? longest : kMaxMatch;
    speculation.shortest_match =
        Take(object, "prompt_lookup_min", std::min(kDefaultShortestMatch, limit), limit);
    speculation.longest_match =
        longest > 0 ? longest : std::max(kDefaultLongestMatch, speculation.shortest_match);
  }
  if (!object.empty()) {
    Refuse(fmt::format("has {:.60}, which this method does not support. Leave it out.",
                       nlohmann::json(object.begin().key()).dump()));
  }
  return speculation;
}

}  // namespace ringlet::cli
