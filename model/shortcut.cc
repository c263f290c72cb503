#include "model/shortcut.h"

#include <algorithm>

namespace ringlet::model {

std::optional<Shortcut> Shortcut::Of(const ModelDescription& model) {
  int64_t reach = kMaxRollback;
  // MTP's layer follows the last, and must see what it would have seen.
  const bool mtp = model.drafter && model.drafter->is_mtp();
  for (int64_t layer = model.depth() - (mtp ? 0 : 1); layer >= 0; --layer) {
    const AttentionTraits traits = model.layers[layer].attention.traits();
    if (!traits.window)
      return traits.narrows && layer < model.depth() ? std::optional(Shortcut{layer, reach})
                                                     : std::nullopt;
    reach += *traits.window;
  }
  return std::nullopt;
}

int64_t CutAtShortcut(const EngineConfig& engine, int64_t begin, int64_t end, int64_t quiet_until) {
  if (engine.shortcut_reach == 0) return end;
  const int64_t edge = (quiet_until - engine.shortcut_reach) / kPageTokens * kPageTokens;
  // Fewer tokens would not pay for one more reading of the weights.
  const int64_t least = std::min(engine.shortcut_reach, engine.max_num_batched_tokens) / 2;
  return edge > begin + least ? std::min(end, edge) : end;
}

}  // namespace ringlet::model
