#pragma once

#include "tests/worker/tiny_model.h"

namespace ringlet::worker {

using PresetAndFormat = std::pair<const char*, const char*>;

// Slot 0's scores and draws, with nothing else in its steps or in two chunks beside another's.
inline Tokens OutputsOfOne(const TinyModel& model, const std::vector<model::Shard>& shards,
                           const MakeBackend& make_backend, int32_t length, bool busy) {
  Steps steps = {{1, {Chunk(0, 0, length)}}, {2, {Continue(0)}}, {3, {Continue(0)}}};
  if (busy) {
    const int32_t cut = length - 3;
    Step::Run first = Chunk(0, 0, cut + 1);
    first.tokens.pop_back();
    first.sample = false;
    steps = {{1, {Chunk(1, 0, 7), first}},
             {2, {Continue(1), Chunk(0, cut, length)}},
             {3, {Continue(0), Continue(1)}},
             {4, {Chunk(1, 0, 2), Continue(0)}}};
  }
  const Tokens all = model.Run(steps, shards, make_backend);
  Tokens own;
  for (auto next = all.begin(); const Step& step : steps) {
    for (const Step::Run& run : step.runs) {
      if (run.slot == 0) own.insert(own.end(), next, next + run.outputs());
      next += run.outputs();
    }
  }
  return own;
}

}  // namespace ringlet::worker
