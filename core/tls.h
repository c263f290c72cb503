#pragma once

#include <string>

namespace ringlet::inline core {

// What a server shows to its clients, in PEM.
struct TlsIdentity {
  std::string certificate_chain;
  std::string private_key;
};

}  // namespace ringlet::inline core
