#pragma once

#include <functional>

#include "model/hub/api.h"

namespace ringlet::model::hub {

struct Receiver {
  ByteSink sink;
  std::function<void(int64_t bytes)> report;  // How much of the file has arrived, in any order.
  Warn warn;                                  // The only one that other threads call.
};

// Gives the sink each byte from `begin` to the end of the file once, in order. All but small files
// come in bounded ranges over several connections, of which `repository` is the pattern.
void TransferFile(Repository& repository, const RemoteFile& file, int64_t begin,
                  const Receiver& receiver);

}  // namespace ringlet::model::hub
