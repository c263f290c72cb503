#include "model/hub/headers.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <thread>

#include "core/error.h"
#include "core/units.h"
#include "model/hub/api.h"
#include "model/hub/cache.h"
#include "model/hub/snapshot.h"

namespace ringlet::model::hub {
namespace {

constexpr size_t kFilesAtOnce = 8;
constexpr int64_t kMaxTotalBytes = 512 * kMiB;

// A failure to get bytes, as opposed to a fault in them.
class Obstacle : public Error {
 public:
  using Error::Error;
};

template <class Request>
auto OrObstacle(const Request& request) {
  try {
    return request();
  } catch (const Error& failure) {
    throw Obstacle("{}", failure.what());
  }
}

// Reads the headers of one snapshot on several threads. The first failure stops them all.
class HeaderFetch {
 public:
  HeaderFetch(const std::string& model, const std::string& commit, const Settings& settings,
              Backoff& backoff)
      : model_(model),
        commit_(commit),
        settings_(settings),
        backoff_(backoff),
        cache_(settings.cache, model) {
    const FileNames names = WeightNames(cache_, commit);
    names_.assign(names.begin(), names.end());
    headers_.resize(names.size());
  }

  std::vector<FileHeader> Run() {
    std::vector<std::jthread> threads(std::min(kFilesAtOnce, names_.size()));
    for (std::jthread& thread : threads) thread = std::jthread([this] { TakeFiles(); });
    threads.clear();
    if (failure_) std::rethrow_exception(failure_);
    return std::move(headers_);
  }

 private:
  void TakeFiles() {
    try {
      Repository repository(settings_, backoff_, model_, stop_.get_token());
      for (size_t i = next_++; i < names_.size() && !stop_.stop_requested(); i = next_++) {
        headers_[i] = cache_.Holds(commit_, names_[i]) ? ReadCached(names_[i])
                                                       : ReadRemote(repository, names_[i]);
      }
    } catch (...) {
      if (stop_.request_stop()) failure_ = std::current_exception();
    }
  }

  FileHeader ReadCached(const std::string& name) const {
    const InputFile file(cache_.Snapshot(commit_) / name);
    return {file.path().string(), ReadSafetensorsHeader(file)};
  }

  FileHeader ReadRemote(Repository& repository, const std::string& name) {
    if (settings_.offline) {
      throw Obstacle("HF_HUB_OFFLINE forbids requests, and {} is not in the cache. Unset it.",
                     name);
    }
    const RemoteFile file = OrObstacle([&] { return repository.Describe(commit_, name); });
    SignedUrl url(file.location);
    std::string start;
    const auto read_up_to = [&](int64_t end) {
      OrObstacle([&] {
        repository.Read(file, url, {std::ssize(start), std::min(end, file.size)},
                        IfIgnored::kTakeTheRange, [&](std::string_view piece) { start += piece; });
      });
    };
    const std::string origin = fmt::format("{}/{}", model_, name);
    read_up_to(kHeaderProbeBytes);
    const int64_t end = SafetensorsHeaderEnd(start, file.size, origin);
    if (total_bytes_.fetch_add(end) + end > kMaxTotalBytes) {
      throw InputError("The headers of {} are over the limit of {} in all. Choose another model.",
                       model_, FormatBytes(kMaxTotalBytes));
    }
    if (end > kHeaderProbeBytes) read_up_to(end);
    return ParseSafetensorsHeader(start, file.size, origin);
  }

  const std::string& model_;
  const std::string& commit_;
  const Settings& settings_;
  Backoff& backoff_;
  ModelCache cache_;
  std::vector<std::string> names_;
  std::vector<FileHeader> headers_;  // Parallel to names_. Each is written by one thread.
  std::atomic<size_t> next_ = 0;
  std::atomic<int64_t> total_bytes_ = 0;
  std::stop_source stop_;
  std::exception_ptr failure_;  // Written only by the thread that requests the stop.
};

}  // namespace

Headers FetchHeaders(const std::string& model, const std::string& commit,
                     const Settings& settings) {
  Backoff backoff(settings);
  try {
    OrObstacle(
        [&] { return ResolveSnapshot({model, commit, ModelFiles::kLayout}, settings, backoff); });
    return {.files = HeaderFetch(model, commit, settings, backoff).Run()};
  } catch (const Obstacle& obstacle) {
    return {.obstacle = obstacle.what()};
  }
}

}  // namespace ringlet::model::hub
