#include <unistd.h>

#include <cstdio>
#include <iostream>

#include "cli/client.h"
#include "cli/help/spelling.h"
#include "cli/output.h"
#include "cli/terminal/line_editor.h"
#include "cli/terminal/terminal.h"
#include "core/error.h"

namespace ringlet::cli {
namespace {

// A terminal would obey the control characters in what a model writes.
std::string Harmless(std::string text, FILE* to) {
  if (isatty(fileno(to)) == 0) return text;
  std::erase_if(text,
                [](unsigned char c) { return (c < 0x20 && c != '\n' && c != '\t') || c == 0x7F; });
  return text;
}

// The answer goes to standard output, and the reasoning before it to standard error.
class ReplyPrinter {
 public:
  void operator()(const v1::GenerateResponse& part) {
    if (!part.reasoning().empty()) {
      const bool dim = isatty(STDERR_FILENO) != 0;
      fmt::print(stderr, "{}{}{}", dim ? "\x1b[2m" : "", Harmless(part.reasoning(), stderr),
                 dim ? "\x1b[0m" : "");
      reasoning_ = true;
    }
    const bool last = part.finish_reason() != v1::FINISH_REASON_UNSPECIFIED;
    if ((last || !part.text().empty()) && std::exchange(reasoning_, false))
      fmt::print(stderr, "\n\n");
    fmt::print("{}{}", Harmless(part.text(), stdout), last ? "\n" : "");
    FlushOutput();
    if (part.finish_reason() == v1::FINISH_REASON_LENGTH) {
      fmt::print(stderr, "[Cut short by --max-tokens or the end of the context.]\n");
    }
  }

 private:
  bool reasoning_ = false;
};

v1::Chat::Message& Add(v1::GenerateRequest& request, const char* role, const std::string& content) {
  RequireUtf8(content, "The message");
  v1::Chat::Message& message = *request.mutable_chat()->add_messages();
  message.set_role(role);
  message.set_content(content);
  return message;
}

class Dialogue {
 public:
  Dialogue(proto::Contact server, const ChatArguments& arguments)
      : server_(std::move(server)), opening_(Encode(arguments.settings)) {
    if (arguments.thinking) opening_.mutable_chat()->set_thinking(*arguments.thinking);
    if (arguments.system) Add(opening_, "system", *arguments.system);
    StartOver();
  }

  void StartOver() { so_far_ = opening_; }

  // An answer that is stopped stays as far as it got. A message that fails, or is stopped before
  // any of the answer, leaves the conversation as it was.
  void Ask(const std::string& text, const std::stop_token& stop = {}) {
    v1::GenerateRequest request = so_far_;
    Add(request, "user", text);
    const Generated generated = RequestCompletion(server_, request, ReplyPrinter(), stop);
    const v1::GenerateResponse& reply = generated.whole;
    if (stop.stop_requested() && reply.finish_reason() == v1::FINISH_REASON_UNSPECIFIED) {
      fmt::print(stderr, "\n[Stopped.]\n");
      if (reply.text().empty()) return;
    } else {
      PrintSpeed(generated);
    }
    Add(request, "assistant", reply.text()).set_reasoning(reply.reasoning());
    so_far_ = std::move(request);
  }

 private:
  proto::Contact server_;
  v1::GenerateRequest opening_;
  v1::GenerateRequest so_far_;
};

constexpr const char* kChatHelp = R"(  /new       Start a new conversation
  /help      Show this
  /exit      Leave, as Ctrl-D does
  Enter      Send the message. A paste of several lines is one message
  Alt-Enter  Begin a new line
  Ctrl-C     Stop the answer, or discard what is typed
  Up, Down   Recall earlier messages. Ctrl-R searches them
)";

// Any other text that begins with a slash is a message, such as a path or Qwen's /no_think.
std::string GuessAtCommand(const std::string& line) {
  if (!line.starts_with('/') || line.find_first_of(" \n") != std::string::npos) return "";
  return DidYouMean(line, {"/new", "/help", "/exit"});
}

void ChatAtTerminal(Dialogue& conversation, bool saves_history) {
  LineEditor editor(saves_history);
  for (;;) {
    fmt::print(stderr, "\n");
    const std::optional<std::string> line = editor.Read();
    if (!line || line == "/exit" || line == "/quit") return;
    if (line->empty()) {
      fmt::print(stderr, "[Ctrl-D leaves.]\n");
    } else if (line == "/new") {
      conversation.StartOver();
      fmt::print(stderr, "[A new conversation.]\n");
    } else if (line == "/help" || line == "/?") {
      fmt::print(stderr, "{}", kChatHelp);
    } else if (const std::string guess = GuessAtCommand(*line); !guess.empty()) {
      fmt::print(stderr, "[{} is not a command.{}]\n", Harmless(*line, stderr), guess);
    } else {
      try {
        const std::stop_source stop;
        const std::jthread watcher = Terminal::StopOnInterrupt(stop);
        conversation.Ask(*line, stop.get_token());
      } catch (const Error& error) {
        fmt::print(stderr, "\n{}\n", Harmless(error.what(), stderr));
      }
    }
  }
}

void ChatByLines(Dialogue& conversation) {
  for (std::string line; std::getline(std::cin, line);) {
    if (line.ends_with('\r')) line.pop_back();
    if (line == "/new") {
      conversation.StartOver();
    } else if (!line.empty()) {
      conversation.Ask(line);
    }
  }
}

}  // namespace

int Chat(const ClientArguments& client, const ChatArguments& arguments) {
  const proto::Contact server = client.contact();
  const v1::ModelResponse model = RequestModel(server);
  if (!model.chat_problem().empty()) throw InputError("{}", model.chat_problem());
  Dialogue conversation(server, arguments);
  if (arguments.message) {
    conversation.Ask(*arguments.message);
  } else if (Terminal::IsAttached()) {
    fmt::print(stderr, "This is {}. /help lists the keys, and Ctrl-D leaves.\n",
               Harmless(model.names(0), stderr));
    ChatAtTerminal(conversation, arguments.history);
  } else {
    ChatByLines(conversation);
  }
  return 0;
}

}  // namespace ringlet::cli
