#include "transport/registered_arena.h"

#include <cstring>
#include <utility>
#include <vector>

#include "core/error.h"
#include "transport/verbs/device.h"

namespace ringlet::transport {
namespace {

std::shared_ptr<const Mapping> NewMapping() {
  return std::make_shared<const Mapping>(Mapping::Shareable(Arena::kBytes));
}

}  // namespace

RegisteredArena::RegisteredArena() : mapping_(NewMapping()) {}

Arena RegisteredArena::Renew() {
  std::vector<std::string> stale;
  for (const auto& [name, device] : devices_) {
    device->TakeEvents();  // A device that was reset or unplugged has reported a fault.
    if (shared_ || device->fault()) stale.push_back(name);
  }
  for (const std::string& name : stale) devices_.erase(name);
  if (shared_) mapping_ = NewMapping();
  shared_ = false;
  for (const std::string& name : stale) {
    try {
      RegisterWith(name);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): whoever needs it will ask, and hear.
    }
  }
  std::memset(mapping_->data(), 0, Arena::kSlotsOffset);
  return view();
}

std::shared_ptr<VerbsDevice> RegisteredArena::RegisterWith(const std::string& device) {
  if (!devices_.contains(device)) {
    auto opened = std::make_shared<VerbsDevice>(device);
    opened->Register(view());
    devices_[device] = std::move(opened);
  }
  return devices_[device];
}

}  // namespace ringlet::transport
