#pragma once

#include <functional>
#include <string_view>

#include "core/extent.h"

namespace ringlet::model::hub {

struct FileBytes;
using ByteRange = Extent<FileBytes>;

// Takes consecutive pieces of a file. What it throws ends the read and passes on.
using ByteSink = std::function<void(std::string_view piece)>;

}  // namespace ringlet::model::hub
