#pragma once

#include <string_view>

namespace ringlet::cli {

// What becomes of one of vLLM's flags that is not Ringlet's under the same name and values.
struct VllmFlag {
  enum class Takes { kNothing, kValue, kValues };

  std::string_view names;  // Without dashes in front. Spaces separate the words of each list here.
  Takes takes = Takes::kValue;
  // The values that ask for nothing that Ringlet would not do anyway, or * for all. A switch has
  // true or false.
  std::string_view needless;
  // For any other value. Empty if Ringlet's own flag takes those.
  std::string_view remedy;
  std::string_view own_name;  // If that flag has another name.
};

// Null if the table lacks it.
const VllmFlag* FindVllmFlag(std::string_view name);

bool HasWord(std::string_view list, std::string_view word);

}  // namespace ringlet::cli
