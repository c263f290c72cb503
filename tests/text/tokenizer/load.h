#pragma once

#include <string_view>

#include "core/os/file.h"
#include "core/os/scratch_folder.h"
#include "text/tokenizer/tokenizer.h"

namespace ringlet::text {

inline Tokenizer LoadTokenizerText(std::string_view json) {
  const ScratchFolder folder;
  WriteFile(folder.path() / "tokenizer.json", json);
  return Tokenizer(folder.path() / "tokenizer.json");
}

}  // namespace ringlet::text
