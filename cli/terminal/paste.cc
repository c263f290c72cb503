#include "cli/terminal/paste.h"

namespace ringlet::cli {

std::wstring ReadPaste(FunctionRef<std::optional<wchar_t>()> next) {
  std::wstring pasted;
  // The two halves of a CR LF come in either order, since libedit has the terminal swap them.
  wchar_t other_half = 0;
  while (const std::optional<wchar_t> c = next()) {
    if (*c == 0 || *c == other_half) {
      other_half = 0;
      continue;
    }
    other_half = *c == '\r' ? L'\n' : *c == '\n' ? L'\r' : L'\0';
    pasted += other_half != 0 ? L'\n' : *c;
    if (pasted.ends_with(kPasteEnds)) return pasted.substr(0, pasted.size() - kPasteEnds.size());
  }
  return pasted;
}

}  // namespace ringlet::cli
