#include "transport/verbs/queue_pair.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <utility>

#include "core/error.h"
#include "core/os/host.h"

namespace ringlet::transport {
namespace {

constexpr uint32_t kFlagBytes = Arena::kFlagWords * sizeof(uint64_t);
constexpr uint32_t kWantedInlineBytes = 220;
// 4.096 us * 2^14 for each of 7 retries: hardware reports a dead path in about half a second.
constexpr uint8_t kAckTimeoutExponent = 14;
// 4 s. Soft-RoCE answers late on a busy host, and can break a long write by resending it.
constexpr uint8_t kSoftwareAckTimeoutExponent = 20;
constexpr uint8_t kRetries = 7;
constexpr uint8_t kHopLimit = 64;

ibv_send_wr WriteRequest(ibv_sge* source, const QueuePair::Offer& target, int64_t offset) {
  ibv_send_wr request = {
      .sg_list = source, .num_sge = source != nullptr ? 1 : 0, .opcode = IBV_WR_RDMA_WRITE};
  request.wr.rdma = {target.arena + offset, target.key};
  return request;
}

}  // namespace

QueuePair::QueuePair(std::shared_ptr<VerbsDevice> device, Rail rail, int traffic_class)
    : device_(std::move(device)),
      rail_(std::move(rail)),
      traffic_class_(traffic_class),
      // After an error every request completes, signalled or not.
      completions_(device_->context(), SendLedger::kDepth) {
  const ibv_port_attr port = device_->PortAttributes(rail_.device_port);
  const std::optional<ibv_gid_entry> gid = device_->FindGid(rail_.device_port, rail_.address);
  if (port.state != IBV_PORT_ACTIVE || !gid) throw Error("{}", Diagnose().value_or("a port flaps"));
  gid_index_ = gid->gid_index;

  for (const uint32_t inline_bytes : {kWantedInlineBytes, kFlagBytes}) {
    if (queue_) break;
    ibv_qp_init_attr init = {.send_cq = completions_.get(),
                             .recv_cq = completions_.get(),
                             .cap = {.max_send_wr = SendLedger::kDepth,
                                     .max_recv_wr = 1,
                                     .max_send_sge = 1,
                                     .max_recv_sge = 1,
                                     .max_inline_data = inline_bytes},
                             .qp_type = IBV_QPT_RC};
    queue_.reset(ibv_create_qp(device_->queue_domain(), &init));
    max_inline_bytes_ = init.cap.max_inline_data;  // As granted.
  }
  if (!queue_) throw Error("cannot create a queue pair on {} ({})", rail_.device, ErrnoText(errno));

  // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): the mask leaves out the MTU.
  Modify({.qp_state = IBV_QPS_INIT,
          .qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
          .port_num = static_cast<uint8_t>(rail_.device_port)},
         IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS, "be initialised");
  own_ = {.gid = gid->gid,
          .arena = reinterpret_cast<uint64_t>(device_->region().addr),
          .key = device_->region().rkey,
          .number = queue_->qp_num,
          .first_packet = static_cast<uint32_t>(RandomBits() & 0xFFFFFF),
          .mtu = port.active_mtu};
}

void QueuePair::Connect(const Offer& theirs) {
  theirs_ = theirs;
  Modify({.qp_state = IBV_QPS_RTR,
          .path_mtu = static_cast<ibv_mtu>(std::min(own_.mtu, theirs.mtu)),
          .rq_psn = theirs.first_packet,
          .dest_qp_num = theirs.number,
          .ah_attr = {.grh = {.dgid = theirs.gid,
                              .sgid_index = static_cast<uint8_t>(gid_index_),
                              .hop_limit = kHopLimit,
                              .traffic_class = static_cast<uint8_t>(traffic_class_)},
                      .is_global = 1,
                      .port_num = static_cast<uint8_t>(rail_.device_port)},
          .max_dest_rd_atomic = 1,
          .min_rnr_timer = 12},
         IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
             IBV_QP_MIN_RNR_TIMER,
         "reach the other end");
  // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): the mask leaves out the MTU.
  Modify({.qp_state = IBV_QPS_RTS,
          .sq_psn = own_.first_packet,
          .max_rd_atomic = 1,
          .timeout = device_->IsSoftware() ? kSoftwareAckTimeoutExponent : kAckTimeoutExponent,
          .retry_cnt = kRetries},
         IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
             IBV_QP_MAX_QP_RD_ATOMIC,
         "start sending");
}

void QueuePair::Modify(ibv_qp_attr attributes, int mask, const char* goal) {
  if (const int error = ibv_modify_qp(queue_.get(), &attributes, mask | IBV_QP_STATE)) {
    throw Error("{} cannot {} ({})", rail_.device, goal, ErrnoText(error));
  }
}

// Writes on one queue pair land in order, so the flag's words follow the bytes. The driver's
// doorbell orders this thread's earlier stores before the device's reads.
void QueuePair::Post(const Write& write, const Stripe& stripe) {
  std::array<uint64_t, Arena::kFlagWords> words;
  words.fill(write.sequence);
  ibv_sge flag_source = {reinterpret_cast<uint64_t>(words.data()),
                         static_cast<uint32_t>(8 * stripe.words), 0};
  ibv_send_wr flag = WriteRequest(&flag_source, theirs_, write.flag + 8 * stripe.first_word);
  flag.send_flags = IBV_SEND_INLINE;  // Copied at once, so it may live on the stack.
  if (stripe.bytes == 0) return Submit(flag, flag, ledger_.Post(1));

  ibv_sge source = {own_.arena + write.from + stripe.first_byte,
                    static_cast<uint32_t>(stripe.bytes), device_->region().lkey};
  ibv_send_wr bytes = WriteRequest(&source, theirs_, write.to + stripe.first_byte);
  if (source.length <= max_inline_bytes_) bytes.send_flags = IBV_SEND_INLINE;
  bytes.next = &flag;
  Submit(bytes, flag, ledger_.Post(2));
}

void QueuePair::Flush() {
  if (ledger_.will_idle() || !has_credit()) return;
  ibv_send_wr nothing = WriteRequest(nullptr, theirs_, 0);
  Submit(nothing, nothing, ledger_.Post(1, /*must_signal=*/true));
}

void QueuePair::Submit(ibv_send_wr& first, ibv_send_wr& last, SendLedger::Entry entry) {
  last.wr_id = entry.id;
  if (entry.signalled) last.send_flags |= IBV_SEND_SIGNALED;
  ibv_send_wr* refused = nullptr;
  if (const int error = ibv_post_send(queue_.get(), &first, &refused)) Fail(ErrnoText(error));
}

bool QueuePair::Poll() {
  bool moved = false;
  // Only the first error names a cause; the rest were flushed.
  while (!idle() && !failure_) {
    const std::optional<CompletionQueue::Completion> done = completions_.Poll();
    if (!done) break;
    done->status == IBV_WC_SUCCESS ? ledger_.Complete(done->id)
                                   : Fail(ibv_wc_status_str(done->status));
    moved = true;
  }
  return moved;
}

void QueuePair::CheckEvents() {
  device_->TakeEvents();
  if (std::exchange(events_seen_, device_->events()) == device_->events() || failure_) return;
  failure_ = Diagnose();
  // NOLINTBEGIN(bugprone-invalid-enum-default-initialization): the query fills them in.
  ibv_qp_attr attributes = {};
  ibv_qp_init_attr init = {};
  // NOLINTEND(bugprone-invalid-enum-default-initialization)
  if (ibv_query_qp(queue_.get(), &attributes, IBV_QP_STATE, &init) != 0 ||
      attributes.qp_state == IBV_QPS_ERR) {
    Fail("its queue pair is in the error state");
  }
}

std::optional<std::string> QueuePair::Diagnose() const {
  if (device_->fault()) return device_->fault();
  const std::string name = fmt::format("{} ({})", rail_.device, rail_.interface);
  try {
    const ibv_port_attr port = device_->PortAttributes(rail_.device_port);
    if (port.state != IBV_PORT_ACTIVE) return fmt::format("the port of {} is down", name);
    const std::optional<ibv_gid_entry> gid = device_->FindGid(rail_.device_port, rail_.address);
    if (!gid) return fmt::format("{} has lost the GID of {}", name, rail_.address);
    if (queue_ && gid->gid_index != gid_index_) {
      return fmt::format("the GID of {} has moved from index {} to {}", name, gid_index_,
                         gid->gid_index);
    }
    if (queue_ && port.active_mtu < std::min(own_.mtu, theirs_.mtu)) {
      return fmt::format("the RoCE MTU of {} has fallen to {}", name, BytesOf(port.active_mtu));
    }
  } catch (const Error& error) {
    return error.what();
  }
  return std::nullopt;
}

void QueuePair::Fail(std::string_view symptom) {
  if (failure_) return;
  failure_ = Diagnose().value_or(fmt::format("a write on {} failed ({})", rail_.device, symptom));
}

}  // namespace ringlet::transport
