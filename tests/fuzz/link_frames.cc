// The input's first byte chooses what the rest is: the frames that a TCP link receives, what
// strangers send to a rank's listeners, or the answer of a peer that the rank dials.
#include <sys/socket.h>

#include <array>
#include <cstring>
#include <random>
#include <thread>

#include "core/error.h"
#include "core/os/socket.h"
#include "tests/fuzz/target.h"
#include "transport/rendezvous.h"
#include "transport/tcp_link.h"

namespace ringlet::fuzz {
namespace {

enum Mode : char { kFrames, kStrangers, kAnswer, kModes };

constexpr uint64_t kKey = 0x0123456789ABCDEF;

void Await(const Descriptor& socket, int16_t event) {
  pollfd condition{socket.get(), event, 0};
  RINGLET_CHECK(poll(&condition, 1, 5000) == 1);
}

void Send(const Descriptor& socket, std::string_view bytes) {
  RINGLET_CHECK(send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL) == std::ssize(bytes));
}

// The obvious twin of the link's receiver.
struct Delivery {
  Delivery(Input stream, transport::Arena arena) {
    while (stream.rest().size() >= sizeof(transport::Write)) {
      transport::Write write;
      std::memcpy(&write, stream.AtMost(sizeof write).data(), sizeof write);
      refused = !write.FitsArena();
      if (refused) return;
      const std::string_view bytes = stream.AtMost(write.bytes);
      bytes.copy(reinterpret_cast<char*>(arena.At(write.to)), bytes.size());
      touched.emplace_back(write.to, bytes.size());
      if (std::ssize(bytes) == write.bytes) arena.Raise(write.flag, write.sequence);
    }
  }

  bool refused = false;
  std::vector<std::pair<int64_t, size_t>> touched = {{0, transport::Arena::kSlotsOffset}};
};

// A byte for the cuts, and one for the KiB of filler that follow the frames, to make a long one.
void RunFrames(Input input) {
  std::minstd_rand random(input.Byte());
  const int64_t filler = input.Byte() * kKiB;
  const std::string stream = std::string(input.rest()) + std::string(filler, 'x');
  // On the heap, where the sanitizer guards both ends. They stay equal from input to input.
  static std::vector<std::byte> actual(transport::Arena::kBytes),
      expected(transport::Arena::kBytes);
  const Delivery delivery(Input(stream), transport::Arena(expected.data()));

  std::array<int, 2> ends{};
  RINGLET_CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0);
  const Descriptor peer(ends[0]);
  const auto link = transport::MakeTcpLink(Descriptor(ends[1]), transport::Arena(actual.data()));
  for (Input rest(stream); !rest.rest().empty() && !link->failure();) {
    Send(peer, rest.AtMost(1 + random() % (std::ssize(rest.rest()) > filler ? 100 : 50'000)));
    while (link->Progress()) {
    }
  }
  RINGLET_CHECK(link->failure().has_value() == delivery.refused);
  for (const auto& [offset, bytes] : delivery.touched) {
    RINGLET_CHECK(std::memcmp(actual.data() + offset, expected.data() + offset, bytes) == 0);
  }
  if (link->failure()) throw InputError("{}", *link->failure());
}

std::string GreetingOf(int64_t rank) { return BytesOfValue(kKey) + BytesOfValue(rank); }

// Of rank 0, after any callers that an earlier input left waiting have been turned away.
const transport::Listeners& QuietListeners() {
  static const transport::Listeners listeners("127.0.0.1");
  for (const Descriptor& socket : listeners.sockets()) {
    while (Descriptor(accept(socket.get(), nullptr, nullptr))) {
    }
  }
  return listeners;
}

// Nothing if it fails.
std::optional<std::vector<transport::Connection>> Meet(const transport::Listeners& listeners,
                                                       std::vector<transport::Wiring::Peer> peers) {
  static const Mapping arena = Mapping::Shareable(4 * kKiB);
  const transport::Wiring wiring{
      .graph = transport::LinkGraph::Mesh(3), .epoch_key = kKey, .peers = std::move(peers)};
  try {
    return transport::Rendezvous(wiring, listeners, arena, transport::AbortSignal());
  } catch (const Error&) {
    return std::nullopt;
  }
}

Descriptor Call(const transport::Listeners& listeners, bool local, std::string_view bytes) {
  const transport::Endpoint& endpoint = listeners.endpoint();
  Descriptor socket = local ? DialLocal(endpoint.local_name) : DialTcp(endpoint.tcp);
  const linger reset{1, 0};  // Closed connections would otherwise use up the ports.
  setsockopt(socket.get(), SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
  Await(socket, POLLOUT);
  Send(socket, bytes);
  return socket;
}

// Each stranger is a byte of options, a length and what it sends. The true peers call last.
void RunStrangers(Input input) {
  const transport::Listeners& listeners = QuietListeners();
  std::vector<Descriptor> callers;
  bool impostor = false;
  for (int i = 0; i < 6 && !input.rest().empty(); ++i) {
    const int64_t options = input.Byte();
    const bool local = (options & 1) != 0;
    const std::string_view bytes = input.AtMost(input.Byte());
    impostor = impostor || bytes.starts_with(GreetingOf(local ? 1 : 2));
    Descriptor socket = Call(listeners, local, bytes);
    if ((options & 2) != 0) callers.push_back(std::move(socket));
  }
  callers.push_back(Call(listeners, true, GreetingOf(1) + "1"));
  callers.push_back(Call(listeners, false, GreetingOf(2) + "2"));
  const auto connections =
      Meet(listeners, {{.rank = Rank{1}, .transport = transport::Transport::kShm},
                       {.rank = Rank{2}, .transport = transport::Transport::kTcp}});
  if (impostor) return;  // Whoever has the key is a peer, and may fail as one.
  RINGLET_CHECK(connections.has_value());
  for (const int rank : {1, 2}) {
    char mark = 0;
    RINGLET_CHECK(recv((*connections)[rank].socket.get(), &mark, 1, 0) == 1 && mark == '0' + rank);
  }
}

void RunAnswer(Input input) {
  const std::string_view answer = input.AtMost(kKiB);
  static const transport::Listeners theirs("127.0.0.1");
  Descriptor answered;
  std::jthread peer([&] {
    Await(theirs.sockets().front(), POLLIN);
    answered = Descriptor(accept(theirs.sockets().front().get(), nullptr, nullptr));
    Send(answered, answer);
    shutdown(answered.get(), SHUT_WR);
  });
  const auto connections = Meet(
      QuietListeners(), {{Rank{1}, "peer", transport::Transport::kShm, true, theirs.endpoint()}});
  RINGLET_CHECK(connections.has_value() == answer.starts_with(GreetingOf(1)));
  if (!connections) throw InputError("The peer's answer was refused.");
}

void Run(std::string_view bytes) {
  Input input(bytes);
  constexpr std::array kRuns = {RunFrames, RunStrangers, RunAnswer};
  const auto run = kRuns.at(input.Byte() % kModes);
  run(input);
}

std::vector<std::string> Seeds() {
  const auto frame = [](int64_t to, int64_t bytes) {
    return BytesOfValue(transport::Write{0, to, bytes, transport::Arena::kFlagsOffset, 7});
  };
  return {std::string{kFrames, 1, 0} + frame(transport::Arena::kSlotsOffset, 5) + "hello" +
              frame(transport::Arena::kBytes, 0) + frame(transport::Arena::kBytes - 2, 2) + "hi",
          std::string{kFrames, 2, 100} + frame(transport::Arena::kBytes - 100 * kKiB, 100 * kKiB),
          std::string{kStrangers, 3, 16} + GreetingOf(2) + std::string{0, 5} + "GET /" +
              std::string{2, 16} + GreetingOf(3),
          std::string{kAnswer} + GreetingOf(1)};
}

}  // namespace

const Target kLinkFrames = {"link_frames", Run, Seeds};

}  // namespace ringlet::fuzz
