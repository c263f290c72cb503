#pragma once

#include <string>

#include "core/os/address.h"
#include "core/os/file.h"

// Stream sockets, all non-blocking. Failures throw Error.
namespace ringlet::inline core {

// Port 0 lets the system pick. Throws InputError for a taken port or an address of another machine.
Descriptor ListenTcp(const Address& address, std::string_view port_flag = "--grpc-port");
// The connection may still be under way: it is made, or has failed, once the socket is writable.
Descriptor DialTcp(const Address& address);

// Sockets in Linux's abstract namespace, which leave no file behind.
Descriptor ListenLocal(const std::string& name);
Descriptor DialLocal(const std::string& name);

Address BoundAddress(const Descriptor& socket);

// This machine's address on the route to `peer`. Sends nothing.
std::string LocalAddressToward(const Address& peer);

}  // namespace ringlet::inline core
