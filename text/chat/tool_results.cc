#include "text/chat/tool_results.h"

#include <algorithm>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "text/chat/checked_message.h"

namespace ringlet::text {
namespace {

using Json = nlohmann::ordered_json;

// The calls of one message.
class OpenCalls {
 public:
  explicit OpenCalls(const Json& calls) {
    for (const Json& call : calls) {
      if (call.contains("id")) place_of_id_.emplace(TextOf(Member(call, "id")), names_.size());
      names_.push_back(TextOf(Member(Member(call, "function"), "name")));
    }
  }

  void Match(std::span<Json> results) {
    const auto id_of = [](const Json& result) { return TextOf(Member(result, "tool_call_id")); };
    const auto place_of = [&](const Json& result) { return place_of_id_.at(id_of(result)); };
    const bool by_id = std::ranges::all_of(results, [&](const Json& result) {
      return result.contains("tool_call_id") && place_of_id_.contains(id_of(result));
    });
    if (by_id) {
      std::stable_sort(results.begin(), results.end(),
                       [&](const Json& a, const Json& b) { return place_of(a) < place_of(b); });
    }
    for (Json& result : results) {
      const size_t place = by_id ? place_of(result) : answered_;
      ++answered_;
      if (place < names_.size() && (by_id || !result.contains("name"))) {
        result["name"] = names_[place];
      }
    }
  }

 private:
  std::map<std::string, size_t> place_of_id_;
  std::vector<std::string> names_;
  size_t answered_ = 0;
};

}  // namespace

void MatchResultsToCalls(Json& messages) {
  auto& list = messages.get_ref<Json::array_t&>();
  const auto is_result = [](const Json& message) { return RoleOf(message) == "tool"; };
  OpenCalls calls(nullptr);
  for (auto next = list.begin(); next != list.end();) {
    if (RoleOf(*next) == "assistant") calls = OpenCalls(Member(*next, "tool_calls"));
    const auto end = std::find_if_not(next, list.end(), is_result);
    calls.Match({next, end});
    next = std::max(end, next + 1);
  }
}

}  // namespace ringlet::text
