#pragma once

#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "cli/hosts/remote_host.h"

namespace ringlet::cli {

// Workers on other machines. They end with this object, and with this process however it dies.
class RemoteWorkers {
 public:
  RemoteWorkers() = default;
  RemoteWorkers(const RemoteWorkers&) = delete;
  RemoteWorkers& operator=(const RemoteWorkers&) = delete;
  // It does not wait for them.
  void Stop() { stop_.request_stop(); }
  ~RemoteWorkers() { Stop(); }

  void Start(RemoteHost host, NodeOrder order);

  // Tells them how the ring stands, and throws if a host has failed for good. Once the beat allows
  // restarts, one that is lost is dialled again and again. Call it a few times a second.
  void Report(NodeBeat beat);

 private:
  void Supervise(RemoteHost& host, const NodeOrder& order);
  NodeBeat Latest();

  std::stop_source stop_;
  std::mutex mutex_;
  NodeBeat beat_;
  std::exception_ptr failure_;
  std::vector<std::jthread> threads_;
};

}  // namespace ringlet::cli
