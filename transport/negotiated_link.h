#pragma once

#include <memory>
#include <string>

#include "core/os/file.h"
#include "transport/link.h"

namespace ringlet::transport {

// A link whose two ends must swap addresses first. Failures throw Error.
class NegotiatedLink : public Link {
 public:
  // What the other end needs in order to reach this one.
  virtual std::string Offer() const = 0;
  virtual void Accept(const std::string& their_offer) = 0;
  // Takes over the connection, which carries nothing more, and closes when the peer is gone.
  virtual void Start(Descriptor socket) = 0;
};

}  // namespace ringlet::transport
