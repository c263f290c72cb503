#include "transport/connect.h"

#include <sys/socket.h>

#include <array>

#include "core/error.h"
#include "core/os/host.h"
#include "transport/shm_link.h"
#include "transport/socket_result.h"
#include "transport/tcp_link.h"
#include "transport/ucx/ucx_link.h"
#include "transport/verbs/verbs_link.h"

namespace ringlet::transport {
namespace {

constexpr uint32_t kMaxNoteBytes = 16 * 1024;

// One link's set-up, as an exchange of notes. Each note carries either a stage's result or the
// reason why the sender has failed, so that both ends fail together and say the same.
class Negotiation {
 public:
  Negotiation(const Wiring& wiring, const Wiring::Peer& peer, Descriptor socket,
              const AbortSignal& abort)
      : wiring_(wiring), peer_(peer), socket_(std::move(socket)), abort_(abort) {}

  void Offer(RegisteredArena& arena) {
    Stage([&] {
      link_ = peer_.transport == Transport::kVerbs
                  ? MakeVerbsLink(arena, peer_.rails,
                                  wiring_.traffic_class.value_or(kDefaultTrafficClass))
                  : MakeUcxLink(arena.view(), peer_.rails, wiring_.traffic_class);
      return BootId() + '\n' + link_->Offer();
    });
  }

  void Accept(RegisteredArena& arena) {
    const std::string note = Receive();
    const size_t cut = note.find('\n');
    if (cut == std::string::npos) Fail("its answer is malformed");
    // Under one kernel, UCX may write straight into another process's memory.
    if (peer_.transport == Transport::kUcx && note.substr(0, cut) == BootId()) arena.MarkShared();
    Stage([&] {
      link_->Accept(note.substr(cut + 1));
      return std::string();
    });
  }

  void Finish(Links& links) {
    Receive();
    link_->Start(std::move(socket_));
    links[Index(peer_.rank)] = std::move(link_);
  }

 private:
  struct Header {
    uint32_t failed;
    uint32_t bytes;
  };

  template <class Work>
  void Stage(const Work& work) {
    std::string note;
    bool failed = false;
    try {
      note = work();
    } catch (const Error& error) {
      note = error.what();
      failed = true;
    }
    Header header{failed, static_cast<uint32_t>(note.size())};
    std::string frame = std::string(reinterpret_cast<char*>(&header), sizeof header) + note;
    const auto problem = Move(frame.data(), frame.size(), POLLOUT);
    // A peer that has hung up has sent its reason first, which the next Receive finds.
    if (failed || problem == kSilence) Fail(failed ? note : *problem);
  }

  std::string Receive() {
    Header header = {};
    if (const auto problem = Move(&header, sizeof header, POLLIN)) Fail(*problem);
    if (header.bytes > kMaxNoteBytes) Fail("its answer is malformed");
    std::string note(header.bytes, '\0');
    if (const auto problem = Move(note.data(), note.size(), POLLIN)) Fail(*problem);
    if (header.failed != 0) Fail("at its end, " + note);
    return note;
  }

  // Returns what went wrong, if anything did.
  std::optional<std::string> Move(void* bytes, size_t size, int16_t direction) {
    const TimePoint deadline = Clock::now() + wiring_.timeout;
    std::optional<std::string> failure;
    for (size_t done = 0; done < size && !failure;) {
      std::array<pollfd, 2> conditions = {{{}, {socket_.get(), direction, 0}}};
      if (!abort_.Sleep(conditions, deadline)) return kSilence;
      char* rest = static_cast<char*>(bytes) + done;
      done += BytesMoved(direction == POLLIN ? recv(socket_.get(), rest, size - done, 0)
                                             : send(socket_.get(), rest, size - done, MSG_NOSIGNAL),
                         failure);
    }
    return failure;
  }

  [[noreturn]] void Fail(std::string_view cause) const {
    throw Error("{} cannot link to {} over {}: {}.", wiring_.name, peer_.name,
                NameOf(peer_.transport), cause);
  }

  static constexpr const char* kSilence = "it does not answer";

  const Wiring& wiring_;
  const Wiring::Peer& peer_;
  Descriptor socket_;
  const AbortSignal& abort_;
  std::unique_ptr<NegotiatedLink> link_;
};

}  // namespace

Links Connect(const Wiring& wiring, const Listeners& listeners, RegisteredArena& arena,
              const AbortSignal& abort) {
  for (const Wiring::Peer& peer : wiring.peers) {
    if (peer.transport == Transport::kShm) arena.MarkShared();
  }
  std::vector<Connection> connections = Rendezvous(wiring, listeners, *arena.mapping(), abort);
  const Arena own = arena.view();
  Links links(connections.size());
  std::vector<Negotiation> negotiations;
  for (const Wiring::Peer& peer : wiring.peers) {
    auto& [socket, their_arena] = connections[Index(peer.rank)];
    if (peer.transport == Transport::kTcp) {
      links[Index(peer.rank)] = MakeTcpLink(std::move(socket), own);
    } else if (peer.transport == Transport::kShm) {
      const auto theirs =
          std::make_shared<Mapping>(Mapping::OfShared(std::move(their_arena), Arena::kBytes));
      links[Index(peer.rank)] = MakeShmLink(std::move(socket), own, {theirs, theirs->data()});
    } else {
      negotiations.emplace_back(wiring, peer, std::move(socket), abort);
    }
  }
  // Stage by stage over all peers, so that no cycle of ranks waits for itself.
  for (Negotiation& negotiation : negotiations) negotiation.Offer(arena);
  for (Negotiation& negotiation : negotiations) negotiation.Accept(arena);
  for (Negotiation& negotiation : negotiations) negotiation.Finish(links);
  return links;
}

}  // namespace ringlet::transport
