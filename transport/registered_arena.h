#pragma once

#include <map>
#include <memory>
#include <string>

#include "core/os/mapping.h"
#include "transport/schedule/arena.h"

namespace ringlet::transport {

class VerbsDevice;

// A worker's arena and the RDMA devices that it is registered with. Both outlast the epochs, since
// registering can fail once the weights fill the memory. It also fails, on Arm, for pages that CUDA
// has pinned first, so a back end is given the arena only after the links are made.
class RegisteredArena {
 public:
  RegisteredArena();

  // Readies it for new links, with every flag lowered. None of the earlier links may be left.
  Arena Renew();

  Arena view() const { return Arena(mapping_->data()); }
  const std::shared_ptr<const Mapping>& mapping() const { return mapping_; }

  // The device, which can read the arena and lets peers write to it. Throws Error, worded to follow
  // a colon.
  std::shared_ptr<VerbsDevice> RegisterWith(const std::string& device);

  // Another process may write to it without a queue pair. A frozen one could do so in a later
  // epoch, so Renew then moves to other memory.
  void MarkShared() { shared_ = true; }

 private:
  std::shared_ptr<const Mapping> mapping_;
  std::map<std::string, std::shared_ptr<VerbsDevice>> devices_;
  bool shared_ = false;
};

}  // namespace ringlet::transport
