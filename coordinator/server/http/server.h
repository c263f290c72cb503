#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

#include "coordinator/server/memory_budget.h"
#include "core/clock.h"
#include "core/os/address.h"
#include "core/tls.h"
#include "core/units.h"

namespace ringlet::coordinator {

struct HttpLimits {
  size_t header_bytes = 16 * kKiB;
  size_t body_bytes = 16 * kMiB;
  size_t unread_bytes = 4 * kMiB;  // Of one stream, beyond what the system buffers.
  int connections = 2048;
  // For a whole request to arrive, and for a reader to take any byte.
  Duration patience = std::chrono::seconds(60);
  Duration silence = std::chrono::seconds(3);  // The longest in a stream. See ExpectEvents.
  // For all bodies, and all output that has yet to be read.
  std::shared_ptr<MemoryBudget> memory = std::make_shared<MemoryBudget>(kDefaultRequestMemory);
};

struct HttpRequest {
  // Those that matter. One that was not sent is empty.
  struct Headers {
    std::string authorization;
    std::string host;
    std::string origin;
    std::string preflight_method;   // Access-Control-Request-Method.
    std::string preflight_headers;  // Access-Control-Request-Headers.
    std::string api_key;            // X-Api-Key.
  };

  std::string method;  // A HEAD comes as a GET.
  std::string path;    // Without the query.
  std::string id;      // Its X-Request-Id if that can go in a header, or else a random one.
  Headers headers;
  Reservation memory;  // For the body.
  std::string body;
};

struct HttpResponse {
  int status = 200;
  std::string body;
  const char* content_type = "application/json";
  const char* allow = nullptr;  // For status 405.
  std::string_view headers;     // Further lines, each with its CRLF. They are static.
};

// What follows from a request's head.
struct Screening {
  std::optional<HttpResponse> answer;  // If set, the body is not read, and the connection ends.
  std::string headers;                 // Lines for whatever response it gets, each with its CRLF.
};

// The way back to one client. Any thread may use it, one at a time. No method blocks, and none does
// anything once the client has gone.
class HttpResponder {
 public:
  virtual ~HttpResponder() = default;

  // From now on silence begins the stream, and is broken with comments, so that neither the client
  // nor a proxy gives up.
  virtual void ExpectEvents() = 0;
  // Undoes that, so that Respond may be used. Returns false if the stream has begun.
  virtual bool CancelEvents() = 0;

  // Either this, once...
  virtual void Respond(HttpResponse response) = 0;
  // ...or server-sent events, of which the first begins the response. `data` is one line.
  virtual void SendEvent(std::string_view data, std::string_view name = {}) = 0;
  virtual void EndEvents() = 0;

  // Stopped if the client hangs up or reads too slowly.
  virtual std::stop_token gone() const = 0;
};

// HTTP/1.1 on a thread of its own. Beast stays behind this header, being slow to compile.
class HttpServer {
 public:
  struct Handler {
    // Must not block.
    std::function<void(HttpRequest, const std::shared_ptr<HttpResponder>&)> serve;
    // Words the server's own refusals. The path is empty if it is not yet known.
    std::function<HttpResponse(std::string_view path, int status, const std::string& cause)> refuse;
    // Asked before the body is read, if set.
    std::function<Screening(const HttpRequest&)> screen;
  };

  // Listens at once; port 0 lets the system pick. Throws InputError if it cannot.
  HttpServer(const Address& address, Handler handler, const HttpLimits& limits = {},
             const std::optional<TlsIdentity>& tls = {});
  // No responder may be in use meanwhile.
  ~HttpServer();

  const Address& address() const;
  // Whether a request has been taken whose response is not yet with the system.
  bool responding() const;

 private:
  class Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace ringlet::coordinator
