#include "worker/ring.h"

namespace ringlet {

Ring::Ring(Backend& backend, const Wiring& wiring, const Listeners& listeners,
           const Options& options, const AbortSignal& abort)
    : backend_(backend),
      rank_(wiring.self),
      ranks_(wiring.graph.ranks()),
      float_wire_(options.float_wire),
      memory_(backend.AllocateArena()),
      series_(wiring.graph, rank_, Arena(memory_.data()), options.first_sequence),
      mover_(wiring, series_.arena(), Connect(wiring, listeners, memory_, abort), abort,
             options.traffic, options.timeline) {}

}  // namespace ringlet
