#include "transport/ucx/ucx_link.h"

#include <algorithm>
#include <array>
#include <condition_variable>
#include <cstring>
#include <mutex>
#include <thread>

#include "core/release_with.h"
#include "transport/socket_result.h"
#include "transport/ucx/ucp_library.h"

namespace ringlet::transport {
namespace {

using std::chrono::milliseconds;

constexpr unsigned kMessageId = 0;
constexpr size_t kCredits = 16;
constexpr auto kLinger = milliseconds(500);

void ReleaseConfig(ucp_config_t* config) { Ucp::Get().config_release(config); }
void ReleaseContext(ucp_context_h context) { Ucp::Get().cleanup(context); }
void ReleaseWorker(ucp_worker_h worker) { Ucp::Get().worker_destroy(worker); }
void ReleaseRequest(void* request) { Ucp::Get().request_free(request); }
using Request = Owned<void, ReleaseRequest>;

void Require(ucs_status_t status, const char* goal) {
  if (status != UCS_OK) throw Error("UCX cannot {} ({})", goal, Ucp::Get().status_string(status));
}

Owned<ucp_context, ReleaseContext> OpenContext(std::span<const Rail> rails,
                                               std::optional<int> traffic_class) {
  const Ucp& ucp = Ucp::Get();
  ucp_config_t* read = nullptr;
  Require(ucp.config_read(nullptr, nullptr, &read), "read its settings");
  const Owned<ucp_config_t, ReleaseConfig> config(read);
  std::string devices;
  for (const Rail& rail : rails) {
    if (!rail.device.empty()) devices += fmt::format("{}:{},", rail.device, rail.device_port);
    if (!rail.interface.empty()) devices += rail.interface + ",";
  }
  if (!devices.empty()) {
    devices.pop_back();
    Require(ucp.config_modify(read, "NET_DEVICES", devices.c_str()), "be kept to one cable");
  }
  // A UCX without its verbs module refuses these two, and has no use for them.
  const auto roce_rails =
      std::ranges::count_if(rails, [](const Rail& rail) { return !rail.device.empty(); });
  // Otherwise it would take each rail to reach the far end of the other.
  if (roce_rails > 1) ucp.config_modify(read, "IB_ROCE_LOCAL_SUBNET", "y");
  if (roce_rails > 0 && traffic_class)
    ucp.config_modify(read, "IB_TRAFFIC_CLASS", std::to_string(*traffic_class).c_str());
  const ucp_params_t parameters = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                   .features = UCP_FEATURE_AM};
  ucp_context_h context = nullptr;
  Require(ucp.init_version(UCP_API_MAJOR, UCP_API_MINOR, &parameters, read, &context), "start");
  return Owned<ucp_context, ReleaseContext>(context);
}

// UCX finishes some work only when it is called again, such as the tail of a send that it has
// reported complete, and its peer may be waiting for that while this rank computes or idles. So a
// second thread calls it whenever the rank has not, and a mutex keeps the two apart.
class UcxLink final : public NegotiatedLink {
 public:
  UcxLink(Arena own, std::span<const Rail> rails, std::optional<int> traffic_class)
      : own_(own), context_(OpenContext(rails, traffic_class)) {
    const ucp_worker_params_t parameters = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                            .thread_mode = UCS_THREAD_MODE_SERIALIZED};
    ucp_worker_h worker = nullptr;
    Require(ucp_.worker_create(context_.get(), &parameters, &worker), "create a worker");
    worker_.reset(worker);
    const ucp_am_handler_param_t handler = {
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                      UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG,
        .id = kMessageId,
        .flags = UCP_AM_FLAG_WHOLE_MSG,
        .cb = OnMessage,
        .arg = this};
    Require(ucp_.worker_set_am_recv_handler(worker, &handler), "receive messages");
    arriving_.reserve(Arena::kMaxSlots);
  }

  ~UcxLink() override {
    stand_in_ = {};
    if (endpoint_ == nullptr) return;
    // The peer hangs up too once it has all that was sent, so until then UCX is kept going.
    shutdown(socket_.get(), SHUT_WR);
    const TimePoint deadline = Clock::now() + kLinger;
    while (socket_ && !failure_ && Clock::now() < deadline) {
      if (!Progress()) std::this_thread::sleep_for(milliseconds(1));
      WatchConnection(socket_, failure_);
    }
    const ucp_request_param_t force = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                       .flags = UCP_EP_CLOSE_FLAG_FORCE};
    Request closing = Track(ucp_.ep_close_nbx(endpoint_, &force));
    while (!IsOver(closing) && Clock::now() < deadline + kLinger) Progress();
  }

  std::string Offer() const override {
    ucp_address_t* address = nullptr;
    size_t size = 0;
    Require(ucp_.worker_get_address(worker_.get(), &address, &size), "tell its address");
    std::string offer(reinterpret_cast<const char*>(address), size);
    ucp_.worker_release_address(worker_.get(), address);
    return offer;
  }

  void Accept(const std::string& their_offer) override {
    const ucp_ep_params_t parameters = {
        .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                      UCP_EP_PARAM_FIELD_ERR_HANDLER,
        .address = reinterpret_cast<const ucp_address_t*>(their_offer.data()),
        .err_mode = UCP_ERR_HANDLING_MODE_PEER,
        .err_handler = {[](void* link, ucp_ep_h, ucs_status_t status) {
                          static_cast<UcxLink*>(link)->Note(status);
                        },
                        this}};
    Require(ucp_.ep_create(worker_.get(), &parameters, &endpoint_), "reach the other end");
  }

  void Start(Descriptor socket) override {
    socket_ = std::move(socket);
    stand_in_ = std::jthread([this](const std::stop_token& stop) { StandIn(stop); });
  }

  std::string_view transport() const override { return "ucx"; }

  bool TryPost(const Write& write) override {
    const std::lock_guard lock(mutex_);
    const auto free =
        std::find_if(sending_.begin(), sending_.end(), [](const Pending& p) { return !p.request; });
    if (free == sending_.end() || failure_) return false;
    free->write = write;
    const ucp_request_param_t parameters = {};
    free->request = Track(ucp_.am_send_nbx(endpoint_, kMessageId, &free->write, sizeof write,
                                           own_.At(write.from), write.bytes, &parameters));
    last_used_ = Clock::now();
    return true;
  }

  bool Progress() override {
    const std::lock_guard lock(mutex_);
    last_used_ = Clock::now();
    const bool moved = Advance();
    if (problem_ && !failure_ && !moved) failure_ = problem_;
    return moved;
  }

  bool drained() const override {
    const std::lock_guard lock(mutex_);
    return std::none_of(sending_.begin(), sending_.end(),
                        [](const Pending& p) { return p.request != nullptr; });
  }

  pollfd wake_condition() const override { return {socket_.get(), POLLIN, 0}; }
  bool arrives_silently() const override { return true; }

  // A peer that hangs up lingers, and its last bytes may still be on their way.
  void OnWake() override {
    std::optional<std::string> hang_up;
    WatchConnection(socket_, hang_up);
    if (hang_up && !hung_up_at_) hung_up_at_ = Clock::now();
    if (hang_up && Clock::now() - *hung_up_at_ > kLinger) failure_ = hang_up;
  }

  const std::optional<std::string>& failure() const override { return failure_; }

 private:
  struct Pending {
    Write write;
    Request request;
  };

  static ucs_status_t OnMessage(void* link, const void* header, size_t header_size, void* data,
                                size_t size, const ucp_am_recv_param_t* parameters) {
    UcxLink& self = *static_cast<UcxLink*>(link);
    Write write;
    if (header_size == sizeof write) std::memcpy(&write, header, sizeof write);
    if (!write.FitsArena() || static_cast<size_t>(write.bytes) != size) {
      self.problem_ = "it sent a message that lies outside the arena";
    } else if ((parameters->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) != 0) {
      const ucp_request_param_t plain = {};
      self.arriving_.push_back(
          {write, self.Track(self.ucp_.am_recv_data_nbx(self.worker_.get(), data,
                                                        self.own_.At(write.to), size, &plain))});
    } else {
      if (size > 0) std::memcpy(self.own_.At(write.to), data, size);
      self.own_.Raise(write.flag, write.sequence);
    }
    return UCS_OK;
  }

  bool Advance() {
    bool moved = ucp_.worker_progress(worker_.get()) != 0;
    for (Pending& pending : sending_) moved |= pending.request && IsOver(pending.request);
    for (Pending& pending : arriving_) {
      if (!IsOver(pending.request)) continue;
      if (!transfer_failed_) own_.Raise(pending.write.flag, pending.write.sequence);
      moved = true;
    }
    std::erase_if(arriving_, [](const Pending& pending) { return !pending.request; });
    return moved;
  }

  void StandIn(const std::stop_token& stop) {
    std::condition_variable_any never;
    std::unique_lock lock(mutex_);
    while (!stop.stop_requested()) {
      const bool recently_used = Clock::now() - last_used_ < std::chrono::seconds(1);
      never.wait_for(lock, stop, milliseconds(recently_used ? 5 : 200), [] { return false; });
      while (Advance()) {
      }
    }
  }

  // Null if the operation is already over.
  Request Track(ucs_status_ptr_t result) {
    if (UCS_PTR_IS_PTR(result)) return Request(result);
    NoteTransfer(UCS_PTR_STATUS(result));
    return nullptr;
  }

  // Releases a request that is over.
  bool IsOver(Request& request) {
    const ucs_status_t status = request ? ucp_.request_check_status(request.get()) : UCS_OK;
    if (status == UCS_INPROGRESS) return false;
    NoteTransfer(status);
    request.reset();
    return true;
  }

  void NoteTransfer(ucs_status_t status) {
    transfer_failed_ |= status != UCS_OK;
    Note(status);
  }
  void Note(ucs_status_t status) {
    if (status != UCS_OK && !problem_) problem_ = ucp_.status_string(status);
  }

  const Ucp& ucp_ = Ucp::Get();
  Arena own_;
  Descriptor socket_;
  std::optional<TimePoint> hung_up_at_;
  std::optional<std::string> failure_;  // The rank's own copy of problem_.

  mutable std::mutex mutex_;  // Guards all below.
  std::optional<std::string> problem_;
  bool transfer_failed_ = false;
  TimePoint last_used_ = Clock::now();
  Owned<ucp_context, ReleaseContext> context_;
  Owned<ucp_worker, ReleaseWorker> worker_;
  ucp_ep_h endpoint_ = nullptr;
  std::array<Pending, kCredits> sending_;
  std::vector<Pending> arriving_;
  std::jthread stand_in_;
};

}  // namespace

std::unique_ptr<NegotiatedLink> MakeUcxLink(Arena own, std::span<const Rail> rails,
                                            std::optional<int> traffic_class) {
  return std::make_unique<UcxLink>(own, rails, traffic_class);
}

}  // namespace ringlet::transport
