#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <future>
#include <thread>

#include <gmock/gmock.h>

#include "coordinator/server/http/server.h"
#include "core/os/socket.h"

namespace ringlet::coordinator {
namespace {

using testing::ContainsRegex;
using testing::EndsWith;
using testing::HasSubstr;
using testing::StartsWith;

constexpr auto kWait = std::chrono::seconds(30);
constexpr const char* kLastRequest = "GET /last HTTP/1.1\r\nConnection: close\r\n\r\n";

class Client {
 public:
  Client(const Address& address, std::string_view request) : socket_(DialTcp(address)) {
    Send(request);
  }

  void Send(std::string_view bytes) {
    while (!bytes.empty() && Await(POLLOUT)) {
      const ssize_t sent = send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
      if (sent < 0) return;
      bytes.remove_prefix(sent);
    }
  }

  // Up to `end`, or until the server closes.
  std::string Read(std::string_view end = {}) {
    std::string text;
    for (char byte = 0; (end.empty() || !text.ends_with(end)) && Await(POLLIN) &&
                        recv(socket_.get(), &byte, 1, 0) == 1;) {
      text += byte;
    }
    return text;
  }

 private:
  bool Await(short event) {
    pollfd condition{socket_.get(), event, 0};
    const bool met = poll(&condition, 1, kWait / std::chrono::milliseconds(1)) == 1;
    EXPECT_TRUE(met) << "The server is silent.";
    return met;
  }

  Descriptor socket_;
};

// It repeats each request, but leaves the answer to the first for /held to the test.
class HttpServerTest : public testing::Test {
 protected:
  Client Ask(std::string_view request) {
    if (!server_) {
      server_.emplace(
          Address{"127.0.0.1", 0},
          HttpServer::Handler{std::bind_front(&HttpServerTest::Serve, this),
                              [](std::string_view, int status, const std::string& cause) {
                                return HttpResponse{status, cause};
                              }},
          limits);
    }
    return {server_->address(), request};
  }

  std::shared_ptr<HttpResponder> Held() {
    auto future = held_.get_future();
    return future.wait_for(kWait) == std::future_status::ready ? future.get() : nullptr;
  }

  // Repeats `act` until the client is gone, and says whether that came about.
  static bool Outlast(const HttpResponder& responder, const std::function<void()>& act) {
    for (const TimePoint end = Clock::now() + kWait; Clock::now() < end;) {
      if (responder.gone().stop_requested()) return true;
      act();
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    return false;
  }

  HttpLimits limits{.header_bytes = 1000, .body_bytes = 5000};

 private:
  void Serve(const HttpRequest& request, const std::shared_ptr<HttpResponder>& responder) {
    if (request.path == "/held") return held_.set_value(responder);
    responder->Respond({200, "<" + request.method + request.path + ":" + request.body + ">"});
  }

  std::promise<std::shared_ptr<HttpResponder>> held_;
  std::optional<HttpServer> server_;
};

TEST_F(HttpServerTest, AnswersRequestsThatAreSentAheadInOrder) {
  const std::string requests =
      "POST /a?x=1 HTTP/1.1\r\nContent-Length: 2\r\n\r\nhi"
      "POST /b HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nh\r\n1\r\no\r\n0\r\n\r\n"
      "HEAD /c HTTP/1.1\r\n\r\n" +
      std::string(kLastRequest);
  const std::string whole = Ask(requests).Read();
  EXPECT_THAT(whole,
              ContainsRegex("<POST/a:hi>.*<POST/b:ho>.*Length: 8\r\n\r\nHTTP.*<GET/last:>$"));
  Client dribbler = Ask("");
  for (const char& byte : requests) dribbler.Send({&byte, 1});
  EXPECT_EQ(dribbler.Read(), whole);
}

TEST_F(HttpServerTest, RefusesWhatIsTooLargeBeforeItArrives) {
  EXPECT_THAT(Ask("POST / HTTP/1.1\r\nContent-Length: 5001\r\n\r\n").Read(),
              StartsWith("HTTP/1.1 413"));
  EXPECT_THAT(Ask("POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nffff\r\n").Read(),
              StartsWith("HTTP/1.1 413"));
  EXPECT_THAT(Ask("GET / HTTP/1.1\r\nA: " + std::string(2000, 'a')).Read(),
              StartsWith("HTTP/1.1 431"));
  EXPECT_THAT(
      Ask("POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1;" + std::string(2000, 'a'))
          .Read(),
      StartsWith("HTTP/1.1 431"));
  EXPECT_THAT(Ask("\x16\x03\x01 hello\r\n\r\n").Read(), StartsWith("HTTP/1.1 400"));
}

TEST_F(HttpServerTest, BreaksTheSilenceOfAnExpectedStream) {
  limits.silence = std::chrono::milliseconds(1);
  Client client = Ask("GET /held HTTP/1.1\r\nConnection: close\r\n\r\n");
  const auto responder = Held();
  responder->ExpectEvents();
  EXPECT_THAT(client.Read(": waiting\n\n: waiting\n\n"), HasSubstr("text/event-stream"));
  EXPECT_FALSE(responder->CancelEvents());
  responder->SendEvent("a");
  responder->EndEvents();
  EXPECT_THAT(client.Read(), HasSubstr("data: a\n\n"));
}

TEST_F(HttpServerTest, AStreamThatHasNotBegunCanStillGetAStatus) {
  limits.silence = std::chrono::hours(1);
  Client client = Ask("GET /held HTTP/1.1\r\nConnection: close\r\n\r\n");
  const auto responder = Held();
  responder->ExpectEvents();
  EXPECT_TRUE(responder->CancelEvents());
  responder->Respond({429});
  EXPECT_THAT(client.Read(), StartsWith("HTTP/1.1 429"));
}

TEST_F(HttpServerTest, AnswersEveryRequestHoweverFarAheadItIsSent) {
  std::string requests = "GET /held HTTP/1.1\r\n\r\n";
  for (int i = 0; i < 600; ++i)
    requests += "POST /a HTTP/1.1\r\nContent-Length: 50\r\n\r\n" + std::string(50, 'x');
  Client client = Ask(requests + kLastRequest);
  const auto responder = Held();
  // The server has read ahead by the time that it has answered someone else.
  EXPECT_THAT(Ask(kLastRequest).Read(), EndsWith("<GET/last:>"));
  responder->Respond({200, "<held>"});
  EXPECT_EQ(std::ranges::count(client.Read(), '<'), 602);
}

TEST_F(HttpServerTest, ReservesABodyBeforeItArrivesAndGivesTheRoomBack) {
  limits.memory = std::make_shared<MemoryBudget>(4000);
  const auto head = [](int bytes) {
    return fmt::format("POST / HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: {}\r\n\r\n",
                       bytes);
  };
  EXPECT_THAT(Ask(head(3001)).Read(), StartsWith("HTTP/1.1 413"));
  {
    Client first = Ask(head(2000));
    EXPECT_THAT(first.Read("\r\n\r\n"), StartsWith("HTTP/1.1 100"));
    EXPECT_THAT(Ask(head(2000)).Read(), StartsWith("HTTP/1.1 429"));
    EXPECT_THAT(
        Ask("POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n7d0\r\n" + std::string(2000, 'a'))
            .Read(),
        StartsWith("HTTP/1.1 429"));
    EXPECT_THAT(Ask(kLastRequest).Read(), StartsWith("HTTP/1.1 200"));
  }
  for (const TimePoint end = Clock::now() + kWait; limits.memory->used() > 0 && Clock::now() < end;)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  EXPECT_EQ(limits.memory->used(), 0);
}

TEST_F(HttpServerTest, TellsAClientThatWaitsToSendItsBody) {
  Client waiting = Ask("POST / HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 1\r\n\r\n");
  EXPECT_THAT(waiting.Read("\r\n\r\n"), StartsWith("HTTP/1.1 100"));
  waiting.Send("x");
  EXPECT_THAT(waiting.Read(">"), EndsWith("<POST/:x>"));
}

TEST_F(HttpServerTest, BoundsConnections) {
  limits.connections = 1;
  std::optional first = Ask("GET /held HTTP/1.1\r\n\r\n");
  const auto responder = Held();
  EXPECT_THAT(Ask(kLastRequest).Read(), HasSubstr("1 connections are open"));
  first.reset();
  ASSERT_TRUE(Outlast(*responder, [] {}));
  EXPECT_THAT(Ask(kLastRequest).Read(), StartsWith("HTTP/1.1 200"));
}

TEST_F(HttpServerTest, NoticesAHangUpBehindRequestsThatAreSentAhead) {
  std::optional client = Ask("GET /held HTTP/1.1\r\n\r\n" + std::string(100 * kKiB, 'a'));
  const auto responder = Held();
  client.reset();
  EXPECT_TRUE(Outlast(*responder, [] {}));
}

TEST_F(HttpServerTest, GivesUpOnASlowRequestButNotOnASlowAnswer) {
  limits.patience = std::chrono::milliseconds(500);
  Client patient = Ask("GET /held HTTP/1.1\r\n\r\n");
  const auto responder = Held();
  Client idle = Ask("");
  EXPECT_THAT(Ask("POST / HTTP/1.1\r\nContent-Length: 2\r\n\r\nh").Read(),
              StartsWith("HTTP/1.1 408"));
  EXPECT_EQ(idle.Read(), "");
  responder->SendEvent("one");
  responder->EndEvents();
  EXPECT_THAT(patient.Read("\r\n0\r\n\r\n"), EndsWith("\r\n\r\nb\r\ndata: one\n\n\r\n0\r\n\r\n"));
}

TEST_F(HttpServerTest, EventsForAnOldClientEndWithTheConnection) {
  Client client = Ask("GET /held HTTP/1.0\r\n\r\n");
  const auto responder = Held();
  responder->SendEvent("one");
  responder->EndEvents();
  EXPECT_THAT(client.Read(), EndsWith("close\r\n\r\ndata: one\n\n"));
}

TEST_F(HttpServerTest, AReaderThatFallsBehindIsDroppedAndHoldsUpNobody) {
  const Client deaf = Ask("GET /held HTTP/1.1\r\n\r\n");
  const auto responder = Held();
  EXPECT_TRUE(Outlast(*responder, [&] {
    responder->SendEvent(std::string(256 * kKiB, 'a'));
    EXPECT_THAT(Ask(kLastRequest).Read(), EndsWith("<GET/last:>"));
  }));
}

TEST_F(HttpServerTest, AReaderThatTakesNothingIsDropped) {
  limits.patience = std::chrono::milliseconds(500);
  const Client deaf = Ask("GET /held HTTP/1.1\r\n\r\n");
  const auto responder = Held();
  responder->Respond({200, std::string(64 * kMiB, 'a')});
  EXPECT_TRUE(Outlast(*responder, [] {}));
}

}  // namespace
}  // namespace ringlet::coordinator
