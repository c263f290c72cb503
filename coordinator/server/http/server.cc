#include "coordinator/server/http/server.h"

#include <poll.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>
#include <optional>
#include <thread>
#include <tuple>

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>

#include "core/error.h"
#include "core/os/host.h"
#include "core/os/socket.h"

namespace ringlet::coordinator {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;
using ErrorCode = boost::system::error_code;

constexpr size_t kReadBytes = 16 * kKiB;
// Closing with unread input would reset the connection, and the client would not see why.
constexpr auto kLinger = std::chrono::seconds(2);
constexpr auto kHangUpCheckPeriod = std::chrono::milliseconds(250);
// Connections beyond the limit that may be open in order to be told so.
constexpr int kMaxTurnedAway = 64;
constexpr int kOtherDescriptors = 256;
constexpr size_t kMaxRequestIdBytes = 128;

HttpRequest ReadHead(const http::request<http::string_body>& message) {
  const auto header = [&](http::field name) { return std::string(message[name]); };
  const std::string target(message.target());
  HttpRequest request;
  request.method =
      message.method() == http::verb::head ? "GET" : std::string(message.method_string());
  request.path = target.substr(0, target.find('?'));
  request.headers = {header(http::field::authorization),
                     header(http::field::host),
                     header(http::field::origin),
                     header(http::field::access_control_request_method),
                     header(http::field::access_control_request_headers),
                     std::string(message["X-Api-Key"])};
  request.id = std::string(message["X-Request-Id"]);
  if (request.id.empty() || request.id.size() > kMaxRequestIdBytes ||
      !std::ranges::all_of(request.id, [](char c) { return c > ' ' && c <= '~'; }))
    request.id = fmt::format("{:016x}", RandomBits());
  return request;
}

// What the connections share. Only the server's thread touches it.
struct Site {
  HttpServer::Handler handler;
  HttpLimits limits;
  std::optional<asio::ssl::context> tls;
  int connections = 0;
  std::atomic<int> responding = 0;  // Other threads read this one.
};

// Reads a request, writes its response, and starts over. It reads all the while, so as to notice a
// client that hangs up. Its timer keeps it alive until it is closed.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(tcp::socket socket, Site& site)
      : socket_(std::move(socket)),
        timer_(socket_.get_executor()),
        hang_up_check_(socket_.get_executor()),
        silence_check_(socket_.get_executor()),
        site_(site),
        output_memory_(site.limits.memory) {}

  void Start() {
    ErrorCode ignored;
    std::ignore = socket_.set_option(tcp::no_delay(true), ignored);
    AwaitRequest();
    const bool too_many = ++site_.connections > site_.limits.connections;
    if (!site_.tls) return Begin(too_many);
    tls_.emplace(socket_, *site_.tls)
        .async_handshake(asio::ssl::stream_base::server, [self = shared_from_this(),
                                                          too_many](const ErrorCode& error) {
          error || self->state_ == State::kClosed ? self->Close() : self->Begin(too_many);
        });
  }

 private:
  enum class State { kReceiving, kResponding, kLingering, kClosed };
  class Responder;
  // Erasing the type keeps down the instances of Asio's TLS operations, which are slow to compile.
  using Done = std::function<void(const ErrorCode&, size_t bytes)>;

  void Begin(bool too_many) {
    if (too_many) {
      Refuse(503,
             fmt::format("{} connections are open. Try again later.", site_.limits.connections));
    }
    Read();
  }

  void AwaitRequest() {
    state_ = State::kReceiving;
    parser_.emplace();
    response_headers_.clear();
    parser_->header_limit(static_cast<uint32_t>(site_.limits.header_bytes));
    parser_->body_limit(site_.limits.body_bytes);
    SetDeadline(Clock::now() + site_.limits.patience);
  }

  void SetDeadline(TimePoint deadline) {
    timer_.expires_at(deadline);
    timer_.async_wait([self = shared_from_this()](const ErrorCode& error) {
      if (error || self->timer_.expiry() > Clock::now()) return;
      if (self->state_ != State::kReceiving || !self->parser_->got_some()) return self->Close();
      self->Refuse(408, "The request took too long to arrive. Send it again.");
    });
  }

  void Read() {
    if (reading_ || state_ == State::kClosed) return;
    if (state_ == State::kResponding && input_.size() >= kReadBytes) return WatchForHangUp();
    reading_ = true;
    Done done = std::bind_front(&Connection::OnRead, shared_from_this());
    tls_ ? tls_->async_read_some(asio::buffer(landing_), std::move(done))
         : socket_.async_read_some(asio::buffer(landing_), std::move(done));
  }

  // A client that sends far ahead has to wait, and its hang-up then lies behind what is unread.
  void WatchForHangUp() {
    hang_up_check_.expires_after(kHangUpCheckPeriod);
    hang_up_check_.async_wait([self = shared_from_this()](const ErrorCode& error) {
      if (error || self->reading_) return;
      pollfd peer{self->socket_.native_handle(), POLLRDHUP, 0};
      poll(&peer, 1, 0) == 1 ? self->Close() : self->Read();
    });
  }

  void OnRead(const ErrorCode& error, size_t bytes) {
    reading_ = false;
    if (error || state_ == State::kClosed) return Close();
    if (state_ == State::kReceiving || keep_alive_) {
      input_.commit(asio::buffer_copy(input_.prepare(bytes), asio::buffer(landing_, bytes)));
    }
    Parse();
    Read();
  }

  void Parse() {
    while (state_ == State::kReceiving && input_.size() > 0) {
      const bool had_head = parser_->is_header_done();
      ErrorCode error;
      input_.consume(parser_->put(input_.data(), error));
      // Only a head or a chunk's frame is ever left waiting for more.
      if (error == http::error::need_more && input_.size() <= site_.limits.header_bytes) return;
      // A head that announces too long a body is whole, and its answer needs the CORS headers.
      if (!had_head && (!error || error == http::error::body_limit) && !TakeHead()) return;
      if (error) return RefuseMalformed(error);
      if (!ReserveBody()) return;
      if (parser_->is_done()) return Serve();
      if (had_head) continue;
      const bool waits = boost::beast::iequals(parser_->get()[http::field::expect], "100-continue");
      parser_->get().clear();  // Many short headers take twenty times their size.
      if (waits) Write("HTTP/1.1 100 Continue\r\n\r\n", /*last=*/false);
    }
  }

  // These two return false if the request has been answered.
  bool TakeHead() {
    request_ = ReadHead(parser_->get());
    request_.memory = Reservation(site_.limits.memory);
    if (!site_.handler.screen) return true;
    Screening screening = site_.handler.screen(request_);
    response_headers_ = std::move(screening.headers);
    if (!screening.answer) return true;
    Conclude(std::move(*screening.answer));
    return false;
  }

  bool ReserveBody() {
    const std::string& body = parser_->get().body();
    const uint64_t bytes = parser_->content_length().value_or(body.empty() ? 0 : body.capacity());
    try {
      request_.memory.Grow(static_cast<int64_t>(bytes) - request_.memory.bytes());
      return true;
    } catch (const OverBudget& error) {
      Refuse(429, error.what());
    } catch (const InputError& error) {
      Refuse(413, error.what());
    }
    return false;
  }

  void RefuseMalformed(const ErrorCode& error) {
    const auto most = [](size_t bytes) { return FormatBytes(static_cast<int64_t>(bytes)); };
    if (error == http::error::body_limit) {
      Refuse(413, fmt::format("The body exceeds {}. Send less.", most(site_.limits.body_bytes)));
    } else if (error == http::error::header_limit || error == http::error::need_more) {
      Refuse(431,
             fmt::format("The headers exceed {}. Send fewer.", most(site_.limits.header_bytes)));
    } else {
      Refuse(400,
             fmt::format("The request is not HTTP/1 ({}). Use http://, and for gRPC its own port.",
                         error.message()));
    }
  }

  void Serve();
  void BreakSilences(const std::shared_ptr<Responder>& responder);
  // Answers without reading the rest of the request, and so has to end the connection.
  void Conclude(HttpResponse response);
  void Refuse(int status, const std::string& cause) {
    Conclude(site_.handler.refuse(request_.path, status, cause));
  }

  void DropRequest() {
    parser_.reset();
    request_ = {};
  }

  void EndReceiving() {
    state_ = State::kResponding;
    ++site_.responding;
    DropRequest();
    if (unsent_.empty()) SetDeadline(TimePoint::max());
  }

  void Write(std::string bytes, bool last) {
    if (state_ == State::kClosed) return;
    // Whoever made these bytes had room for them. Only a backlog needs more.
    const bool has_room = queued_.empty() || output_memory_.TryGrow(std::ssize(bytes));
    if (queued_.size() > site_.limits.unread_bytes || !has_room) return Close();
    queued_ = queued_.empty() ? std::move(bytes) : std::move(queued_) + bytes;
    complete_ = last;
    unsent_.empty() ? Flush() : CountOutput();
  }

  void CountOutput() { output_memory_.Settle(std::ssize(writing_) + std::ssize(queued_)); }

  void Flush() {
    if (unsent_.empty()) {
      std::exchange(queued_, {}).swap(writing_);  // Assigning would keep the old buffer.
      unsent_ = writing_;
      CountOutput();
    }
    if (unsent_.empty()) return OnFlushed();
    if (state_ == State::kResponding) SetDeadline(Clock::now() + site_.limits.patience);
    Done done = [self = shared_from_this()](const ErrorCode& error, size_t bytes) {
      if (error || self->state_ == State::kClosed) return self->Close();
      self->unsent_.remove_prefix(bytes);
      self->Flush();
    };
    tls_ ? tls_->async_write_some(asio::buffer(unsent_), std::move(done))
         : socket_.async_write_some(asio::buffer(unsent_), std::move(done));
  }

  void OnFlushed() {
    if (state_ != State::kResponding) return;
    if (!std::exchange(complete_, false)) return SetDeadline(TimePoint::max());
    gone_ = std::stop_source(std::nostopstate);
    --site_.responding;
    if (keep_alive_) {
      AwaitRequest();
      Parse();
    } else {
      EndOutput();
      state_ = State::kLingering;
      SetDeadline(Clock::now() + kLinger);
    }
    Read();
  }

  void EndOutput() {
    if (tls_) return tls_->async_shutdown([self = shared_from_this()](const ErrorCode&) {});
    ErrorCode ignored;
    std::ignore = socket_.shutdown(tcp::socket::shutdown_send, ignored);
  }

  void Close() {
    if (state_ == State::kResponding) --site_.responding;
    if (std::exchange(state_, State::kClosed) == State::kClosed) return;
    --site_.connections;
    DropRequest();
    ErrorCode ignored;
    std::ignore = socket_.close(ignored);
    timer_.cancel();
    hang_up_check_.cancel();
    silence_check_.cancel();
    gone_.request_stop();
  }

  tcp::socket socket_;
  std::optional<asio::ssl::stream<tcp::socket&>> tls_;
  asio::steady_timer timer_;
  asio::steady_timer hang_up_check_;
  asio::steady_timer silence_check_;
  Site& site_;
  State state_ = State::kReceiving;
  bool keep_alive_ = false;
  std::stop_source gone_{std::nostopstate};

  std::array<char, kReadBytes> landing_{};
  bool reading_ = false;
  boost::beast::flat_buffer input_;
  std::optional<http::request_parser<http::string_body>> parser_;
  HttpRequest request_;  // All but the body, which the parser has.
  std::string response_headers_;

  Reservation output_memory_;
  std::string writing_;
  std::string_view unsent_;  // The end of writing_.
  std::string queued_;
  bool complete_ = false;  // The response has no more than that.
};

// Frames one response on the caller's thread, and hands the bytes to the connection's.
class Connection::Responder final : public HttpResponder,
                                    public std::enable_shared_from_this<Responder> {
 public:
  struct Manner {
    bool keep_alive = false;
    bool head_only = false;
  };

  Responder(Connection& connection, Manner manner)
      : connection_(connection.weak_from_this()),
        gone_(connection.gone_.get_token()),
        manner_(manner),
        headers_(connection.response_headers_) {}

  void ExpectEvents() override {
    const std::lock_guard lock(mutex_);
    last_sent_ = Clock::now();
    if (const std::shared_ptr<Connection> connection = connection_.lock()) {
      asio::post(connection->timer_.get_executor(),
                 [connection, self = shared_from_this()] { connection->BreakSilences(self); });
    }
  }

  // On the connection's thread. Returns when to call it again, unless the response has ended.
  std::optional<TimePoint> BreakSilence(Duration longest) {
    const std::lock_guard lock(mutex_);
    if (ended_ || cancelled_) return std::nullopt;
    if (Clock::now() >= last_sent_ + longest) Stream(": waiting\n\n");
    return last_sent_ + longest;
  }

  bool CancelEvents() override {
    const std::lock_guard lock(mutex_);
    cancelled_ = !streaming_;
    return cancelled_;
  }

  void Respond(HttpResponse response) override {
    const std::lock_guard lock(mutex_);
    std::string more = fmt::format("Content-Length: {}\r\n", response.body.size());
    more += response.headers;
    if (response.allow != nullptr) more += fmt::format("Allow: {}\r\n", response.allow);
    if (response.status == 401) more += "WWW-Authenticate: Bearer\r\n";
    if (response.status == 429 || response.status == 503) more += "Retry-After: 1\r\n";
    std::string bytes = Head(response.status, response.content_type, more);
    if (!manner_.head_only) bytes += response.body;
    Post(std::move(bytes), /*last=*/true);
  }

  void SendEvent(std::string_view data, std::string_view name) override {
    const std::lock_guard lock(mutex_);
    Stream(name.empty() ? fmt::format("data: {}\n\n", data)
                        : fmt::format("event: {}\ndata: {}\n\n", name, data));
  }

  void EndEvents() override {
    const std::lock_guard lock(mutex_);
    Post(manner_.keep_alive ? "0\r\n\r\n" : "", /*last=*/true);
  }

  std::stop_token gone() const override { return gone_; }

 private:
  // A connection that will not be kept marks the end by closing, as HTTP/1.0 must.
  void Stream(const std::string& event) {
    std::string bytes;
    if (!std::exchange(streaming_, true)) {
      bytes = Head(200, "text/event-stream",
                   fmt::format("Cache-Control: no-cache\r\nX-Accel-Buffering: no\r\n{}",
                               manner_.keep_alive ? "Transfer-Encoding: chunked\r\n" : ""));
    }
    bytes += manner_.keep_alive ? fmt::format("{:x}\r\n{}\r\n", event.size(), event) : event;
    last_sent_ = Clock::now();
    Post(std::move(bytes), /*last=*/false);
  }

  std::string Head(int status, const char* content_type, const std::string& more) const {
    return fmt::format("HTTP/1.1 {} {}\r\nContent-Type: {}\r\n{}{}{}\r\n", status,
                       std::string(http::obsolete_reason(http::int_to_status(status))),
                       content_type, more, headers_,
                       manner_.keep_alive ? "" : "Connection: close\r\n");
  }

  void Post(std::string bytes, bool last) {
    if (ended_) return;
    ended_ = last;
    if (const std::shared_ptr<Connection> connection = connection_.lock()) {
      asio::post(connection->timer_.get_executor(),
                 [connection, bytes = std::move(bytes), last]() mutable {
                   connection->Write(std::move(bytes), last);
                 });
    }
  }

  std::weak_ptr<Connection> connection_;
  std::stop_token gone_;
  Manner manner_;
  std::string headers_;
  std::mutex mutex_;
  bool streaming_ = false;
  bool cancelled_ = false;
  bool ended_ = false;
  TimePoint last_sent_;
};

void Connection::BreakSilences(const std::shared_ptr<Responder>& responder) {
  if (!responder || state_ == State::kClosed) return;
  const std::optional<TimePoint> next = responder->BreakSilence(site_.limits.silence);
  if (!next) return;
  silence_check_.expires_at(*next);
  silence_check_.async_wait(
      [self = shared_from_this(), weak = std::weak_ptr(responder)](const ErrorCode& error) {
        if (!error) self->BreakSilences(weak.lock());
      });
}

void Connection::Serve() {
  keep_alive_ = parser_->keep_alive() && parser_->get().version() == 11;
  const bool head_only = parser_->get().method() == http::verb::head;
  HttpRequest request = std::move(request_);
  request.body = std::move(parser_->get().body());
  EndReceiving();
  gone_ = {};
  site_.handler.serve(std::move(request), std::make_shared<Responder>(
                                              *this, Responder::Manner{keep_alive_, head_only}));
}

void Connection::Conclude(HttpResponse response) {
  EndReceiving();
  keep_alive_ = false;
  input_.clear();
  SetDeadline(Clock::now() + site_.limits.patience);
  Responder(*this, {}).Respond(std::move(response));
}

// As many of the wanted connections as this process can be given descriptors for.
int AffordableConnections(int wanted) {
  constexpr int kBeyond = kMaxTurnedAway + kOtherDescriptors;
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = std::clamp<rlim_t>(wanted + kBeyond, limit.rlim_cur, limit.rlim_max);
  setrlimit(RLIMIT_NOFILE, &limit);
  return std::max(1,
                  static_cast<int>(std::min<rlim_t>(limit.rlim_cur, wanted + kBeyond)) - kBeyond);
}

}  // namespace

class HttpServer::Parts {
 public:
  Parts(const Address& address, Handler handler, const HttpLimits& limits,
        const std::optional<TlsIdentity>& tls)
      : site_{std::move(handler), limits} {
    if (tls) {
      asio::ssl::context& context = site_.tls.emplace(asio::ssl::context::tls_server);
      SSL_CTX_set_min_proto_version(context.native_handle(), TLS1_2_VERSION);
      context.use_certificate_chain(asio::buffer(tls->certificate_chain));
      context.use_private_key(asio::buffer(tls->private_key), asio::ssl::context::pem);
    }
    site_.limits.connections = AffordableConnections(limits.connections);
    Descriptor socket = ListenTcp(address, "--port");
    address_ = {address.host, BoundAddress(socket).port};
    const bool is_v6 = BoundAddress(socket).host.find(':') != std::string::npos;
    acceptor_.assign(is_v6 ? tcp::v6() : tcp::v4(), socket.Release());
    Accept();
    thread_ = std::jthread([this] { io_.run(); });
  }

  ~Parts() { io_.stop(); }

  const Address& address() const { return address_; }
  bool responding() const { return site_.responding > 0; }

 private:
  void Accept() {
    acceptor_.async_accept([this](const ErrorCode& error, tcp::socket socket) {
      if (error) {  // Most likely out of descriptors, which trying at once would not mend.
        pause_.expires_after(std::chrono::milliseconds(100));
        return pause_.async_wait([this](const ErrorCode&) { Accept(); });
      }
      if (site_.connections < site_.limits.connections + kMaxTurnedAway) {
        std::make_shared<Connection>(std::move(socket), site_)->Start();
      }
      Accept();
    });
  }

  Site site_;
  Address address_;
  asio::io_context io_{1};
  tcp::acceptor acceptor_{io_};
  asio::steady_timer pause_{io_};
  std::jthread thread_;
};

HttpServer::HttpServer(const Address& address, Handler handler, const HttpLimits& limits,
                       const std::optional<TlsIdentity>& tls)
    : parts_(std::make_unique<Parts>(address, std::move(handler), limits, tls)) {}

HttpServer::~HttpServer() = default;

bool HttpServer::responding() const { return parts_->responding(); }

const Address& HttpServer::address() const { return parts_->address(); }

}  // namespace ringlet::coordinator
