#include "text/grammar/trial.h"

#include <cctype>

#include "core/error.h"
#include "core/os/contained.h"

namespace ringlet::text {

GrammarTrial::GrammarTrial(std::shared_ptr<const TokenTable> tokens)
    : compiler_(std::move(tokens), [](int64_t id) { return id % kOneTokenIn == 0; }) {}

int64_t GrammarTrial::Run(const GrammarSource& source) {
  const auto compile = [&]() -> std::string {
    try {
      return std::to_string(BytesOf(*compiler_.Compile(source)));
    } catch (const std::bad_alloc&) {
      throw;
    } catch (const std::exception& error) {
      return fmt::format("cannot be compiled. Correct it: {:.300}", error.what());
    }
  };
  const std::optional<std::string> said = RunContained(compile, kMaxTime, kMaxWorkingBytes);
  if (said && std::isdigit(said->front()) == 0) throw InputError("{}", *said);
  // Masks are as wide for a sample as for the whole, and only their lists of tokens are shorter.
  const int64_t bytes = said ? 2 * std::stoll(*said) : INT64_MAX;
  if (bytes <= kMaxCompiledBytes) return bytes;
  throw InputError(
      "is too complex: a trial may take {} s and {}, and the compiled grammar {}. Simplify it, "
      "beginning with long bounded repeats and deep nesting.",
      kMaxTime.count(), FormatBytes(kMaxWorkingBytes), FormatBytes(kMaxCompiledBytes));
}

}  // namespace ringlet::text
