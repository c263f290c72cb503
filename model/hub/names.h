#pragma once

#include <string>
#include <string_view>

// Names from the user or the hub become paths in the cache, so each passes one of these first.
namespace ringlet::model::hub {

bool IsModelName(std::string_view text);  // "owner/model".
bool IsCommit(std::string_view text);     // 40 hex digits.
bool IsEtag(std::string_view text);       // 40 or 64 hex digits.

// True of a relative path that stays under the folder it is appended to.
bool IsSafePath(std::string_view text);

// Shortens and escapes text that failed a check, so that a message can quote it.
std::string Printable(std::string_view text);

}  // namespace ringlet::model::hub
