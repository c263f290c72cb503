#pragma once

#include <filesystem>
#include <string>

#include <nlohmann/json_fwd.hpp>

#include "kernels/check/tuner.h"

namespace ringlet::worker {

// By slot and candidate, without those of which nothing is known.
nlohmann::json ToJson(const kernels::Verdicts& verdicts);

// Keeps a rank's verdicts for its next start. It is JSON, format 1. Nothing is lost with it but the
// time of the trials, so neither function fails.
class VerdictFile {
 public:
  // Verdicts hold only for the same `stamp`. With an empty `path`, nothing is kept.
  VerdictFile(std::filesystem::path path, std::string stamp)
      : path_(std::move(path)), stamp_(std::move(stamp)) {}

  kernels::Verdicts Read() const;
  void Write(const kernels::Verdicts& verdicts) const;

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
  std::string stamp_;
  mutable bool unwritable_ = false;  // So that it warns once.
};

}  // namespace ringlet::worker
