#pragma once

#include <histedit.h>

#include <filesystem>
#include <string>

#include "core/release_with.h"

namespace ringlet::cli {

// The last messages that the user sent, in libedit's list and in its file format.
class MessageHistory {
 public:
  static constexpr int kMostMessages = 500;
  static constexpr size_t kLongestSaved = 16384;  // Bytes.

  // $XDG_STATE_HOME/ringlet/chat_history. Empty for a user without a home.
  static std::filesystem::path UsualFile();

  // With no `file`, it lasts as long as the process. Construct it under a UTF-8 locale.
  explicit MessageHistory(std::filesystem::path file);

  History* list() const { return list_.get(); }
  // If the file cannot be written, it says so once and goes on without.
  void Add(const std::string& message);

 private:
  Owned<History, history_end> Load() const;
  bool Save(const std::string& message) const;

  std::filesystem::path file_;
  Owned<History, history_end> list_;
};

}  // namespace ringlet::cli
