#pragma once

#include <cstdlib>

namespace ringlet::proto {

// gRPC's own resolver asks DNS alone, and so misses what NSS knows, such as mDNS's
// spark-abcd.local. Call this before any use of gRPC, while the process has one thread.
inline void UseSystemResolver() { setenv("GRPC_DNS_RESOLVER", "native", /*overwrite=*/0); }

}  // namespace ringlet::proto
