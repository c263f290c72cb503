#include "core/os/scratch_folder.h"

#include <cstdlib>
#include <string>

#include "core/error.h"

namespace ringlet::inline core {

ScratchFolder::ScratchFolder() {
  std::string name = std::filesystem::temp_directory_path() / "ringlet-XXXXXX";
  if (mkdtemp(name.data()) == nullptr)
    throw Error("Cannot make {}: {}. Set TMPDIR to a folder that can be written.", name,
                ErrnoText(errno));
  path_ = name;
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace ringlet::inline core
