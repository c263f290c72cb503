#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <string>

#include "core/units.h"
#include "model/hub/timer.h"

namespace ringlet::model::hub {

struct Settings {
  std::filesystem::path cache;                      // Absolute.
  std::filesystem::path digests;                    // For a DigestStore.
  std::string endpoint = "https://huggingface.co";  // No trailing slash.
  std::string token;                                // Secret: never part of a message.
  std::string ca_bundle;                            // Empty for the system's certificates.
  bool offline = false;
  bool show_progress = true;

  Duration connect_timeout = std::chrono::seconds(8);  // Outlasts one lost DNS query, at 5 s.
  Duration stall_timeout = std::chrono::seconds(30);   // With no byte from the server.
  Duration patience = std::chrono::minutes(10);        // With every attempt at a request failing.
  // With no byte written by the lock's holder, which may wait for up to twice `patience`.
  Duration lock_timeout = std::chrono::minutes(30);
  Timer* timer = &SystemTimer();

  int connections = 8;
  int64_t range_bytes = 16 * kMiB;  // The most that one request asks for.
};

// Reads the environment as the Python client does; an empty variable counts as unset. Throws
// InputError.
Settings ReadSettings();

// Settings::digests alone. It lies in the folder that the Python client sets aside for other
// libraries, so it lasts as long as the model cache. Empty for a user with no home folder.
std::filesystem::path DigestFolder();

// Where Ringlet keeps what it can work out again. Empty for a user with no home folder.
std::filesystem::path OwnCacheFolder();

}  // namespace ringlet::model::hub
