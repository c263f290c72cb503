#include "worker/collective/ring.h"

namespace ringlet::worker {
namespace {

transport::Wiring WithTimeout(transport::Wiring wiring, std::optional<Duration> timeout) {
  wiring.timeout = timeout.value_or(wiring.timeout);
  return wiring;
}

}  // namespace

Ring::Ring(kernels::Backend& backend, const transport::Wiring& wiring,
           const transport::Listeners& listeners, transport::RegisteredArena& arena,
           const Options& options, const transport::AbortSignal& abort)
    : backend_(backend),
      rank_(wiring.self),
      ranks_(wiring.graph.ranks()),
      float_wire_(options.float_wire),
      series_(wiring.graph, rank_, arena.Renew(), options.first_sequence),
      mover_(WithTimeout(wiring, options.wait_timeout), series_.arena(),
             transport::Connect(wiring, listeners, arena, abort), abort, options.traffic,
             options.timeline) {
  backend.AttachArena(arena.mapping());
}

}  // namespace ringlet::worker
