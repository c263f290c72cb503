// Stands in for nccl.cc in a build without NCCL's header.
#include "core/error.h"
#include "transport/nccl/nccl.h"

namespace ringlet::transport {

std::unique_ptr<Nccl> OpenNccl(const char*) {
  throw Error("this build was made without nccl.h. Install libnccl-dev, and build again");
}

}  // namespace ringlet::transport
