#pragma once

#include <infiniband/verbs.h>

#include <cerrno>
#include <cstdint>
#include <optional>

#include "core/error.h"
#include "core/release_with.h"

namespace ringlet::transport {

// For one thread. Where the driver has the extended interface, polling takes no lock: mlx5 locks in
// ibv_poll_cq whatever the queue's flags say.
class CompletionQueue {
 public:
  struct Completion {
    uint64_t id;
    ibv_wc_status status;
  };

  // Throws Error, worded to follow a colon.
  CompletionQueue(ibv_context* context, int depth) {
    ibv_cq_init_attr_ex lockless = {.cqe = static_cast<uint32_t>(depth),
                                    .comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS,
                                    .flags = IBV_CREATE_CQ_ATTR_SINGLE_THREADED};
    extended_ = ibv_create_cq_ex(context, &lockless);
    queue_.reset(extended_ != nullptr ? ibv_cq_ex_to_cq(extended_)
                                      : ibv_create_cq(context, depth, nullptr, nullptr, 0));
    if (queue_) return;
    throw Error("cannot create a completion queue on {} ({})", ibv_get_device_name(context->device),
                ErrnoText(errno));
  }

  ibv_cq* get() const { return queue_.get(); }

  // The oldest, if there is any. A queue that is itself broken gives IBV_WC_FATAL_ERR.
  std::optional<Completion> Poll() {
    constexpr Completion kBroken{0, IBV_WC_FATAL_ERR};
    if (extended_ == nullptr) {
      ibv_wc done;
      const int count = ibv_poll_cq(get(), 1, &done);
      if (count == 0) return std::nullopt;
      return count < 0 ? kBroken : Completion{done.wr_id, done.status};
    }
    ibv_poll_cq_attr plain = {};
    const int error = ibv_start_poll(extended_, &plain);
    if (error == ENOENT) return std::nullopt;
    if (error != 0) return kBroken;
    const Completion done{extended_->wr_id, extended_->status};
    ibv_end_poll(extended_);
    return done;
  }

 private:
  Owned<ibv_cq, ibv_destroy_cq> queue_;
  ibv_cq_ex* extended_ = nullptr;  // The same queue.
};

}  // namespace ringlet::transport
