#include "transport/shm_link.h"

#include <sys/socket.h>

#include <cstring>

#include "transport/socket_result.h"

namespace ringlet::transport {
namespace {

class ShmLink final : public Link {
 public:
  ShmLink(Descriptor socket, Arena own, std::shared_ptr<std::byte> peer_memory)
      : socket_(std::move(socket)), own_(own), peer_memory_(std::move(peer_memory)) {}

  std::string_view transport() const override { return "shm"; }

  std::byte* peer_memory() const override { return peer_memory_.get(); }

  bool TryPost(const Write& write) override {
    const Arena peer(peer_memory_.get());
    std::memcpy(peer.At(write.to), own_.At(write.from), write.bytes);
    peer.Raise(write.flag, write.sequence);
    // The sleeper also exchanges this word, then looks at its flags. Whichever exchange comes
    // second sees what the other side did first, so no wake-up is lost.
    if (peer.sleeping().exchange(0) != 0) {
      const char bell = 0;
      send(socket_.get(), &bell, 1, MSG_DONTWAIT | MSG_NOSIGNAL);
    }
    return true;
  }

  bool Progress() override { return false; }
  bool drained() const override { return true; }
  pollfd wake_condition() const override { return {socket_.get(), POLLIN, 0}; }

  void OnWake() override { WatchConnection(socket_, failure_); }

  const std::optional<std::string>& failure() const override { return failure_; }

 private:
  Descriptor socket_;
  Arena own_;
  std::shared_ptr<std::byte> peer_memory_;
  std::optional<std::string> failure_;
};

}  // namespace

std::unique_ptr<Link> MakeShmLink(Descriptor socket, Arena own,
                                  std::shared_ptr<std::byte> peer_memory) {
  return std::make_unique<ShmLink>(std::move(socket), own, std::move(peer_memory));
}

}  // namespace ringlet::transport
