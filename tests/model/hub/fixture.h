#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "core/os/scratch_folder.h"
#include "model/hub/hub.h"
#include "model/hub/settings.h"
#include "tests/model/hub/fake_timer.h"
#include "tests/model/hub/mock_hub.h"
#include "tests/support/errors.h"

namespace ringlet::model::hub {

inline constexpr const char* kCommit = "0123456789abcdef0123456789abcdef01234567";
inline constexpr const char* kNextCommit = "fedcba9876543210fedcba9876543210fedcba98";
inline constexpr const char* kWeights = "model.safetensors";
inline constexpr const char* kIndex = "model.safetensors.index.json";

// Starts with the hub's variables unset, and restores all that it touched.
class ScopedEnvironment {
 public:
  ScopedEnvironment();
  ScopedEnvironment(const ScopedEnvironment&) = delete;
  ScopedEnvironment& operator=(const ScopedEnvironment&) = delete;
  ~ScopedEnvironment();

  void Set(const std::string& name, const std::optional<std::string>& value);

 private:
  std::map<std::string, std::optional<std::string>> original_;
};

// An empty cache, and a hub whose main branch holds `files_` at kCommit.
class HubTest : public testing::Test {
 protected:
  HubTest();

  LocalModel Resolve(ModelRequest request = {}, const std::stop_token& stop = {}) const;
  auto Resolving(const ModelRequest& request = {}) const {
    return [this, request] { Resolve(request); };
  }

  std::filesystem::path InCache(const std::string& path) const;  // Under the model's folder.
  std::filesystem::path Snapshot(const std::string& commit = kCommit) const;
  std::filesystem::path PartialWeights() const;
  std::filesystem::path WeightsLock() const;

  // Applies `change` to each reply that carries the bytes of the weights.
  void TamperWithWeights(const std::function<void(MockReply&)>& change);

  // Answers each method and path with `failure` for `length` from its first request.
  void FailEachRequestFor(Duration length, const MockReply& failure);

  // The Range header, or "all", of each request for those bytes since requests were last taken.
  std::vector<std::string> WeightRanges();

  ScratchFolder scratch_;
  ScopedEnvironment environment_;
  FakeTimer timer_;
  MockHub hub_;
  Settings settings_;
  std::string weights_;
  Files files_;
};

Files ReadTree(const std::filesystem::path& folder);
void Put(const std::filesystem::path& path, std::string_view content);  // Creates its folders.

}  // namespace ringlet::model::hub
