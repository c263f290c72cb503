#include "cli/terminal/message_history.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>

#include "core/error.h"

namespace ringlet::cli {
namespace {

void CloseStream(FILE* stream) { std::fclose(stream); }

}  // namespace

std::filesystem::path MessageHistory::UsualFile() {
  const auto folder = [](const char* variable) {
    const char* value = std::getenv(variable);
    return std::filesystem::path(value != nullptr && value[0] == '/' ? value : "");
  };
  std::filesystem::path state = folder("XDG_STATE_HOME");
  if (state.empty() && !folder("HOME").empty()) state = folder("HOME") / ".local/state";
  return state.empty() ? state : state / "ringlet/chat_history";
}

MessageHistory::MessageHistory(std::filesystem::path file)
    : file_(std::move(file)), list_(Load()) {}

Owned<History, history_end> MessageHistory::Load() const {
  Owned<History, history_end> list(history_init());
  if (!list) throw std::bad_alloc();
  HistEvent event;
  history(list.get(), &event, H_SETSIZE, kMostMessages);
  history(list.get(), &event, H_SETUNIQUE, 1);
  if (!file_.empty()) history(list.get(), &event, H_LOAD, file_.c_str());
  return list;
}

void MessageHistory::Add(const std::string& message) {
  HistEvent event;
  history(list_.get(), &event, H_ENTER, message.c_str());
  if (file_.empty() || message.size() > kLongestSaved || Save(message)) return;
  const std::string cause = ErrnoText(errno);
  fmt::print(stderr, "[No history is kept in {}: {}. Set XDG_STATE_HOME, or give --no-history.]\n",
             file_.string(), cause);
  file_.clear();
}

// It reads the file again, which another chat may have added to, and replaces it whole.
bool MessageHistory::Save(const std::string& message) const {
  const Owned<History, history_end> saved = Load();
  HistEvent event;
  history(saved.get(), &event, H_ENTER, message.c_str());

  std::error_code ignored;
  create_directories(file_.parent_path().parent_path(), ignored);
  mkdir(file_.parent_path().c_str(), S_IRWXU);
  std::string partial = file_.string() + ".XXXXXX";
  const int descriptor = mkstemp(partial.data());  // With mode 600.
  if (descriptor < 0) return false;
  const Owned<FILE, CloseStream> stream(fdopen(descriptor, "w"));
  if (stream && history(saved.get(), &event, H_SAVE_FP, stream.get()) >= 0 &&
      std::fflush(stream.get()) == 0 && std::rename(partial.c_str(), file_.c_str()) == 0)
    return true;
  const int cause = errno;
  unlink(partial.c_str());
  errno = cause;
  return false;
}

}  // namespace ringlet::cli
