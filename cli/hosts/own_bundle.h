#pragma once

#include <string>

#include "cli/hosts/child.h"
#include "core/os/scratch_folder.h"

namespace ringlet::cli {

// The SHA-256 of the running program, in hex.
const std::string& OwnDigest();

// The running program and its libraries as a tar archive, for a machine that has the same C
// library or a newer one. It has `ringlet`, `lib/`, and `lib/verbs/` for a machine without those.
class OwnBundle {
 public:
  OwnBundle();

  Descriptor TakeArchive() { return tar_->TakeOutput(); }

 private:
  ScratchFolder links_;
  std::optional<Child> tar_;
};

}  // namespace ringlet::cli
