#include "cli/terminal/line_editor.h"

#include <clocale>

#include "cli/terminal/message_history.h"
#include "cli/terminal/paste.h"
#include "cli/terminal/terminal.h"
#include "core/error.h"
#include "text/tokenizer/utf8.h"

namespace ringlet::cli {

class LineEditor::Parts {
 public:
  explicit Parts(const std::filesystem::path& history_file)
      : history_(history_file), editor_(el_init("ringlet", stdin, stderr, stderr)) {
    if (!editor_) throw Error("Cannot start the line editor. Check TERM, or pipe the messages in.");
    EditLine* editor = editor_.get();
    el_set(editor, EL_CLIENTDATA, this);
    el_set(editor, EL_EDITOR, "emacs");
    el_set(editor, EL_PROMPT, +[](EditLine*) { return "> "; });
    el_set(editor, EL_HIST, history, history_.list());
    el_wset(
        editor, EL_GETCFN, +[](EditLine* from, wchar_t* key) { return Of(from).NextKey(*key); });
    el_wset(
        editor, EL_ADDFN, L"paste", L"Insert a paste",
        +[](EditLine* from, wint_t) { return Of(from).Paste(); });
    el_wset(
        editor, EL_ADDFN, L"break-line", L"Insert a newline",
        +[](EditLine* from, wint_t) { return Of(from).Insert(L"\n"); });
    el_wset(
        editor, EL_ADDFN, L"to-end", L"Move past the message", +[](EditLine* from, wint_t) {
          const LineInfoW& line = *el_wline(from);
          el_cursor(from, static_cast<int>(line.lastchar - line.cursor));
          return Outcome{CC_CURSOR};
        });
    Bind(L"^R", L"em-inc-search-prev");
    Bind(L"^W", L"ed-delete-prev-word");
    Bind(L"\\e[3~", L"ed-delete-next-char");
    Bind(L"\\e[1;5C", L"em-next-word");
    Bind(L"\\e[1;5D", L"ed-prev-word");
    el_source(editor, nullptr);  // ~/.editrc, where `bind -v` would undo what follows.
    Bind(std::wstring(kPasteBegins).c_str(), L"paste");
    Bind(L"\\e\\n", L"break-line");
    Bind(L"\\e\\r", L"break-line");
    Bind(L"^C", L"to-end");
  }

  std::optional<std::string> Read() {
    interrupted_ = false;
    el_resize(editor_.get());
    int length = 0;
    const wchar_t* line = el_wgets(editor_.get(), &length);
    el_set(editor_.get(), EL_PREP_TERM, 1);
    if (interrupted_) {
      fmt::print(stderr, "^C\n");
      return "";
    }
    if (line == nullptr || closed_) {
      fmt::print(stderr, "\n");
      return std::nullopt;
    }
    std::string message;
    for (const wchar_t c : std::wstring_view(line, length)) text::AppendUtf8(c, message);
    message.erase(message.find_last_not_of('\n') + 1);
    if (!message.empty()) history_.Add(message);
    return message;
  }

 private:
  using Outcome = unsigned char;  // One of libedit's CC_ values.

  static Parts& Of(EditLine* editor) {
    void* parts = nullptr;
    el_get(editor, EL_CLIENTDATA, &parts);
    return *static_cast<Parts*>(parts);
  }

  void Bind(const wchar_t* keys, const wchar_t* action) {
    el_wset(editor_.get(), EL_BIND, keys, action, nullptr);
  }

  // 1 with a key, or 0 to end the line.
  int NextKey(wchar_t& key) {
    while (!interrupted_ && !closed_) {
      const auto [event, character] = terminal_.Read();
      interrupted_ = event == Terminal::Event::kInterrupt;
      closed_ = event == Terminal::Event::kClosed;
      if (event == Terminal::Event::kResized) el_resize(editor_.get());
      if (event == Terminal::Event::kResumed) el_set(editor_.get(), EL_REFRESH);
      key = interrupted_ ? L'\x03' : character;
      if (interrupted_ || event == Terminal::Event::kCharacter) return 1;
    }
    key = 0;
    return 0;
  }

  Outcome Paste() {
    // For a paste whose end was lost. A slow connection can pause for less.
    constexpr auto kLongestPause = std::chrono::seconds(5);
    return Insert(ReadPaste([&]() -> std::optional<wchar_t> {
      for (;;) {
        const auto [event, character] = terminal_.Read(kLongestPause);
        if (event == Terminal::Event::kCharacter) return character;
        interrupted_ = event == Terminal::Event::kInterrupt;
        if (event != Terminal::Event::kResized && event != Terminal::Event::kResumed) return {};
      }
    }));
  }

  Outcome Insert(const std::wstring& text) {
    return text.empty() || el_winsertstr(editor_.get(), text.c_str()) == 0 ? CC_REFRESH : CC_ERROR;
  }

  Terminal terminal_;
  MessageHistory history_;
  Owned<EditLine, el_end> editor_;
  bool interrupted_ = false;
  bool closed_ = false;
};

LineEditor::LineEditor(bool saves_history) {
  // Messages are UTF-8 whatever the locale, which over ssh is often none.
  if (std::setlocale(LC_CTYPE, "C.UTF-8") == nullptr) std::setlocale(LC_CTYPE, "");
  parts_ = std::make_unique<Parts>(saves_history ? MessageHistory::UsualFile() : "");
}

LineEditor::~LineEditor() = default;

std::optional<std::string> LineEditor::Read() { return parts_->Read(); }

}  // namespace ringlet::cli
