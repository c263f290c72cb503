#pragma once

#include <memory>
#include <optional>
#include <string>

#include "transport/link.h"
#include "transport/verbs/completion_queue.h"
#include "transport/verbs/device.h"
#include "transport/verbs/send_ledger.h"
#include "transport/wiring.h"

namespace ringlet::transport {

// A reliable connection on one rail, which only ever writes. The receiver does nothing at all.
class QueuePair {
 public:
  // What the other end needs. It holds the GID itself: an index means nothing on another device.
  struct Offer {
    ibv_gid gid;
    uint64_t arena;
    uint32_t key;
    uint32_t number;
    uint32_t first_packet;
    uint32_t mtu;
  };

  // A share of a write: some of its bytes, then some words of its flag.
  struct Stripe {
    int64_t first_byte;
    int64_t bytes;
    int64_t first_word;
    int64_t words;
  };

  // Set-up throws Error, worded to follow a colon.
  QueuePair(std::shared_ptr<VerbsDevice> device, Rail rail, int traffic_class);
  const Offer& offer() const { return own_; }
  void Connect(const Offer& theirs);

  // The fast path: no allocation, lock or system call of ours.
  bool has_credit() const { return ledger_.HasRoomFor(SendLedger::kLongestChain); }
  void Post(const Write& write, const Stripe& stripe);
  bool Poll();

  // Asks for a completion, so that idle() comes true once all that was posted has arrived.
  void Flush();
  bool idle() const { return ledger_.idle(); }

  const VerbsDevice& device() const { return *device_; }
  void CheckEvents();
  const std::optional<std::string>& failure() const { return failure_; }

 private:
  void Modify(ibv_qp_attr attributes, int mask, const char* goal);
  void Submit(ibv_send_wr& first, ibv_send_wr& last, SendLedger::Entry entry);
  // What has changed under the connection, if anything has. An error status rarely says.
  std::optional<std::string> Diagnose() const;
  void Fail(std::string_view symptom);

  std::shared_ptr<VerbsDevice> device_;
  Rail rail_;
  int traffic_class_;
  uint32_t gid_index_ = 0;
  CompletionQueue completions_;
  // Destroyed first: the peer loses access before the memory.
  Owned<ibv_qp, ibv_destroy_qp> queue_;
  uint32_t max_inline_bytes_ = 0;
  Offer own_ = {};
  Offer theirs_ = {};
  SendLedger ledger_;
  int64_t events_seen_ = 0;
  std::optional<std::string> failure_;
};

}  // namespace ringlet::transport
