#include "text/grammar/token_table.h"

#include <fmt/format.h>

#include "text/tokenizer/tokenizer.h"

namespace ringlet::text {

TokenTable TokenTable::Of(const Tokenizer& tokenizer, int64_t vocabulary) {
  TokenTable table;
  for (int32_t id = 0; id < vocabulary; ++id) {
    const std::string_view bytes = tokenizer.TokenBytes(id);
    if (tokenizer.IsControl(id)) {
      table.bytes += fmt::format("{}{};", kControl, id);
    } else if (bytes.find(kControl.front()) == std::string_view::npos) {
      table.bytes += bytes;
    }
    table.ends.push_back(static_cast<uint32_t>(table.bytes.size()));
  }
  return table;
}

}  // namespace ringlet::text
