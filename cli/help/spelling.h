#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ringlet::cli {

// " Did you mean X?" for the name that `typed` is a slip for or the start of. Empty if there is
// none, or it is one of them.
std::string DidYouMean(std::string_view typed, const std::vector<std::string>& names);

}  // namespace ringlet::cli
