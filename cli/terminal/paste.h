#pragma once

#include <optional>
#include <string>

#include "core/function_ref.h"

// A terminal in bracketed-paste mode sends these around what is pasted, so that the newlines in it
// can be told from the Enter key.
namespace ringlet::cli {

inline constexpr std::wstring_view kPasteBegins = L"\x1b[200~";
inline constexpr std::wstring_view kPasteEnds = L"\x1b[201~";

// Takes what follows kPasteBegins, up to kPasteEnds or until `next` has no more. Every kind of line
// end becomes a newline, and NUL is dropped.
std::wstring ReadPaste(FunctionRef<std::optional<wchar_t>()> next);

}  // namespace ringlet::cli
