#pragma once

#include <stop_token>
#include <string>
#include <vector>

#include "model/checkpoint/checkpoint.h"
#include "model/checkpoint/digests.h"
#include "proto/messages.h"
#include "worker/telemetry.h"

namespace ringlet::worker {

// Where this machine has the model, if not as assigned.
struct ModelOverride {
  std::string name;
  std::vector<std::string> engram_paths;
};

// This node's copy of the coordinator's checkpoint. Downloading and hashing count as progress. Any
// thread may use it.
class LocalCopy {
 public:
  LocalCopy(ModelOverride local, Telemetry& telemetry);

  // Whether it is here, or the user has said that it is.
  bool IsAtHand(const proto::ModelSource& source) const;

  // Finds or downloads it. Throws InputError.
  model::Checkpoint Open(const proto::ModelSource& source, bool with_drafter,
                         const std::stop_token& stop);

  std::vector<model::FileDigest> Digest(const std::vector<const model::WeightFile*>& files,
                                        const std::stop_token& stop);

  // Throws InputError that names the first file with any byte unlike the coordinator's.
  void RequireSame(const model::Checkpoint& checkpoint, const proto::ModelSource& source,
                   const std::stop_token& stop);

  // For a checkpoint that has passed RequireSame: whether the files that are read while serving
  // still would. One that may have changed is hashed again.
  bool TablesAreIntact(model::Checkpoint& checkpoint, const proto::ModelSource& source,
                       const std::stop_token& stop);

 private:
  ModelOverride local_;
  Telemetry& telemetry_;
  model::DigestStore store_;
};

}  // namespace ringlet::worker
