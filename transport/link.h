#pragma once

#include <poll.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "transport/schedule/arena.h"

namespace ringlet::transport {

// Bytes of this rank's arena for the peer's, and the peer's flag to raise once they are there.
struct Write {
  int64_t from = 0;
  int64_t to = 0;
  int64_t bytes = 0;
  int64_t flag = 0;
  uint64_t sequence = 0;

  // For a write that a peer has described: whether it stays within a slot area and names a flag.
  bool FitsArena() const {
    return to >= Arena::kSlotsOffset && to <= Arena::kBytes && bytes >= 0 &&
           bytes <= Arena::kBytes - to && flag >= Arena::kFlagsOffset &&
           flag < Arena::kSlotsOffset && flag % Arena::kLineBytes == 0;
  }
};

// Joins two ranks that can reach each other. No call blocks, and one thread makes them all.
class Link {
 public:
  virtual ~Link() = default;

  virtual std::string_view transport() const = 0;

  // The peer's arena, if this process can write to it directly.
  virtual std::byte* peer_memory() const { return nullptr; }

  // False means that the link is out of credit and did not take the write: Progress returns credit.
  // The source must stay as it is until the write has arrived, which Arena's halves ensure.
  [[nodiscard]] virtual bool TryPost(const Write& write) = 0;

  // Moves what it can in both directions, and says whether anything moved.
  virtual bool Progress() = 0;

  // Whether every write will arrive without further calls.
  virtual bool drained() const = 0;

  // For a rank with nothing to do: what to poll so as to wake when the link has news, and the call
  // to make when that happens. The arena's `sleeping` word is set meanwhile.
  virtual pollfd wake_condition() const = 0;
  virtual void OnWake() {}
  // Whether bytes can arrive without waking anyone, so that the rank may only take short naps.
  virtual bool arrives_silently() const { return false; }

  // Why the link is dead, once it is. That is not yet an error: a peer that has sent all it had to
  // may leave while this rank still waits for others.
  virtual const std::optional<std::string>& failure() const = 0;
};

}  // namespace ringlet::transport
