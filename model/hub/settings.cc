#include "model/hub/settings.h"

#include <pwd.h>
#include <strings.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <initializer_list>

#include "core/error.h"
#include "core/os/file.h"
#include "core/units.h"

namespace ringlet::model::hub {
namespace {

namespace fs = std::filesystem;

std::string FirstSet(std::initializer_list<const char*> variables) {
  for (const char* variable : variables) {
    const char* value = std::getenv(variable);
    if (value != nullptr && *value != '\0') return value;
  }
  return {};
}

bool IsTrue(const std::string& value) {
  return std::ranges::any_of(std::array{"1", "on", "yes", "true"}, [&](const char* word) {
    return strcasecmp(value.c_str(), word) == 0;
  });
}

// Services often start without HOME.
fs::path UserFolder() {
  if (std::string home = FirstSet({"HOME"}); !home.empty()) return home;
  passwd entry = {};
  passwd* found = nullptr;
  std::array<char, 16 * kKiB> strings = {};
  getpwuid_r(getuid(), &entry, strings.data(), strings.size(), &found);
  if (found == nullptr) {
    throw InputError("This user has no home folder to keep models in. Set HF_HOME to a folder.");
  }
  return found->pw_dir;
}

fs::path Expand(const std::string& path) {
  if (path == "~" || path.starts_with("~/")) return UserFolder().string() + path.substr(1);
  return fs::absolute(path);
}

std::string Caches() {
  const std::string caches = FirstSet({"XDG_CACHE_HOME"});
  return caches.empty() ? "~/.cache" : caches;
}

std::string HubHome() {
  const std::string home = FirstSet({"HF_HOME"});
  return home.empty() ? Caches() + "/huggingface" : home;
}

std::string ReadToken() {
  std::string origin = "HF_TOKEN";
  std::string token = FirstSet({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  if (token.empty()) {
    const std::string chosen = FirstSet({"HF_TOKEN_PATH"});
    origin = Expand(chosen.empty() ? HubHome() + "/token" : chosen);
    std::error_code ignored;
    if (fs::exists(origin, ignored)) token = ReadFile(origin, 64 * kKiB);
  }
  constexpr std::string_view kSpace = " \t\r\n";
  token.erase(token.find_last_not_of(kSpace) + 1);
  token.erase(0, token.find_first_not_of(kSpace));
  if (!std::ranges::all_of(token, [](char c) { return c > ' ' && c <= '~'; })) {
    throw InputError("The token in {} holds spaces or special characters. Copy it there again.",
                     origin);
  }
  return token;
}

Duration ParseTimeout(const std::string& text) {
  constexpr double kLongestSeconds = 24 * 3600;
  const char* end = text.data() + text.size();
  double seconds = 0;
  const auto [rest, error] = std::from_chars(text.data(), end, seconds);
  if (error != std::errc() || rest != end || !(seconds > 0)) {
    throw InputError("HF_HUB_DOWNLOAD_TIMEOUT is '{}'. Set it to a positive number of seconds.",
                     text);
  }
  return std::chrono::ceil<Duration>(
      std::chrono::duration<double>(std::min(seconds, kLongestSeconds)));
}

}  // namespace

fs::path OwnCacheFolder() try { return Expand(Caches()) / "ringlet"; } catch (const InputError&) {
  return {};
}

fs::path DigestFolder() try {
  const std::string assets = FirstSet({"HF_ASSETS_CACHE", "HUGGINGFACE_ASSETS_CACHE"});
  return Expand(assets.empty() ? HubHome() + "/assets" : assets) / "ringlet/digests/sha256";
} catch (const InputError&) {
  return {};
}

Settings ReadSettings() {
  Settings settings;
  settings.digests = DigestFolder();
  const std::string cache = FirstSet({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"});
  settings.cache = Expand(cache.empty() ? HubHome() + "/hub" : cache);
  if (const std::string endpoint = FirstSet({"HF_ENDPOINT"}); !endpoint.empty()) {
    settings.endpoint = endpoint.substr(0, endpoint.find_last_not_of('/') + 1);
  }
  settings.token = ReadToken();
  settings.ca_bundle = FirstSet({"CURL_CA_BUNDLE", "SSL_CERT_FILE"});
  settings.offline = IsTrue(FirstSet({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}));
  settings.show_progress = !IsTrue(FirstSet({"HF_HUB_DISABLE_PROGRESS_BARS"}));
  if (const std::string timeout = FirstSet({"HF_HUB_DOWNLOAD_TIMEOUT"}); !timeout.empty()) {
    settings.stall_timeout = ParseTimeout(timeout);
  }
  return settings;
}

}  // namespace ringlet::model::hub
