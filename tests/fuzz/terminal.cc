// The input is a paste, a text to lay out, and a mistyped word.
#include "cli/help/spelling.h"
#include "cli/terminal/paste.h"
#include "cli/terminal/text_layout.h"
#include "core/error.h"
#include "tests/fuzz/target.h"
#include "text/tokenizer/utf8.h"

namespace ringlet::fuzz {
namespace {

void CheckLines(std::string_view text, size_t most_columns) {
  RINGLET_CHECK(text::ValidUtf8Prefix(text) == text.size());
  size_t columns = 0;
  for (const unsigned char byte : text) {
    columns = byte == '\n' ? 0 : columns + ((byte & 0xC0) != 0x80 ? 1 : 0);
    RINGLET_CHECK(columns <= most_columns && (byte >= ' ' || byte == '\n'));
  }
}

void Run(std::string_view text) {
  Input input(text);
  const std::wstring pasted = cli::ReadPaste([&]() -> std::optional<wchar_t> {
    if (input.rest().empty()) return std::nullopt;
    return static_cast<wchar_t>(input.Byte());
  });
  RINGLET_CHECK(pasted.find(cli::kPasteEnds) == std::wstring::npos);
  RINGLET_CHECK(std::ranges::count(pasted, L'\r') + std::ranges::count(pasted, L'\0') == 0);
  RINGLET_CHECK(text.size() - input.rest().size() <= text.find("\x1b[201~") + 6 ||
                text.find("\x1b[201~") == std::string_view::npos);

  const std::string wrapped = cli::Wrap(text, "# ", "  ");
  CheckLines(wrapped, cli::kColumns);
  RINGLET_CHECK(std::ranges::count(wrapped, 'a') == std::ranges::count(text, 'a'));
  CheckLines(cli::Elide(text, 9), 9);
  cli::DidYouMean(text, {"--workers", "serve", ""});
}

std::vector<std::string> Seeds() {
  return {"a\r\nb\n\n\x1b[201~c", "--wrokers", "é " + std::string(100, 'a') + " \xff"};
}

}  // namespace

const Target kTerminal = {"terminal", Run, Seeds};

}  // namespace ringlet::fuzz
