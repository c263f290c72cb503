#pragma once

#include <string>
#include <string_view>

namespace ringlet::model {

// `text`, which is valid UTF-8, in plain lower case without marks, its white space trimmed and
// collapsed. A text that would vanish is returned as it is.
std::string TokenKey(std::string_view text);

}  // namespace ringlet::model
