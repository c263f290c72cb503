#include <algorithm>
#include <cmath>

#include "cli/client.h"
#include "cli/json_output.h"
#include "cli/logprob_hash.h"
#include "core/error.h"
#include "core/os/file.h"
#include "core/units.h"

namespace ringlet::cli {
namespace {

constexpr int64_t kUsualWindow = 2048;
// The text and its tokens must each fit in one call.
constexpr int64_t kMaxFileBytes = 8 * kMiB;

std::string ReadText(const std::string& file) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  std::string text = ReadFile(file, kMaxFileBytes);
  RequireUtf8(text, file);
  return text.starts_with(kByteOrderMark) ? text.substr(kByteOrderMark.size()) : text;
}

}  // namespace

int Perplexity(const ClientArguments& client, const PerplexityArguments& arguments) {
  const std::string text = ReadText(arguments.file);
  const proto::Contact server = client.contact();
  const v1::TokenIds tokens = RequestTokens(server, text);
  const int64_t count = tokens.ids_size();
  if (count < 2)
    throw InputError("{} has fewer than two tokens. Give a longer text.", arguments.file);
  const int64_t context = RequestModel(server).max_model_len();
  const int64_t window =
      arguments.window.value_or(context > 0 ? std::min(kUsualWindow, context) : kUsualWindow);
  const int64_t stride = arguments.stride.value_or(window);
  if (context > 0 && window > context) {
    throw InputError("--window is {}, and the server's context {}. Lower it.", window, context);
  }
  if (stride > window) {
    throw InputError("--stride is {}, which would skip tokens. Set it to at most {}.", stride,
                     window);
  }

  double sum = 0;
  int64_t scored = 0;
  LogprobHash hash;
  // Where windows overlap, the later one only reads what the earlier has scored.
  for (int64_t begin = 0, end = 0; end < count; begin += stride) {
    v1::ScoreRequest request;
    request.set_context_tokens(static_cast<int32_t>(end - begin));
    end = std::min(begin + window, count);
    request.mutable_token_ids()->mutable_ids()->Assign(tokens.ids().begin() + begin,
                                                       tokens.ids().begin() + end);
    const v1::ScoreResponse response = RequestScore(server, request);
    for (const float logprob : response.logprobs()) sum += logprob;
    hash.Add(response.logprobs());
    scored += response.logprobs_size();
  }

  const double perplexity = std::exp(-sum / static_cast<double>(scored));
  if (client.json) {
    PrintJson({{"perplexity", perplexity},
               {"tokens", count},
               {"scored_tokens", scored},
               {"window", window},
               {"stride", stride},
               {"logprobs_hash", hash.text()}});
  } else {
    fmt::print("Perplexity {:.4f} over {} tokens, in windows of {} that start {} apart.\n",
               perplexity, scored, window, stride);
    fmt::print("The hash of their log-probabilities is {}.\n", hash.text());
  }
  return 0;
}

}  // namespace ringlet::cli
