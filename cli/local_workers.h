#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/clock.h"
#include "core/device.h"
#include "proto/contact.h"

namespace ringlet::cli {

// `ringlet worker` child processes. They end with this object, and with this process however it
// dies. Create them on the main thread, whose life the kernel ties theirs to.
class LocalWorkers {
 public:
  LocalWorkers() = default;
  LocalWorkers(const LocalWorkers&) = delete;
  LocalWorkers& operator=(const LocalWorkers&) = delete;
  ~LocalWorkers();

  // They take the GPUs in turn, and each gets `flags` too.
  void Start(int count, const proto::Contact& coordinator, DeviceType device,
             std::vector<std::string> flags = {});

  // Throws Error if one has exited, unless `restart` allows another in its place. Even then it
  // throws for one that refused its task, or if they keep dying. Call it a few times a second.
  void CheckAlive(bool restart);
  // Kills any that had joined and has not come back: it is frozen, and still holds its memory.
  void EndThoseThatLeft(const std::set<pid_t>& joined);
  // The ring has become ready, so earlier deaths no longer count.
  void Forgive() { restarts_ = 0; }

 private:
  struct Child {
    int gpu = 0;
    std::optional<TimePoint> last_joined;
  };

  void Spawn(int gpu);

  proto::Contact coordinator_;
  DeviceType device_ = DeviceType::kAuto;
  std::vector<std::string> flags_;
  std::map<pid_t, Child> children_;
  TimePoint last_look_;
  size_t restarts_ = 0;
  size_t count_ = 0;
};

}  // namespace ringlet::cli
