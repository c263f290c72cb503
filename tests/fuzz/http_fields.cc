// The input is the value of a response header and, as a second field, of the response's Date.
#include "model/hub/http_fields.h"

#include "core/error.h"
#include "tests/fuzz/target.h"

namespace ringlet::fuzz {
namespace {

void Run(std::string_view bytes) {
  Input input(bytes);
  const std::string_view value = input.Field();
  bool understood = false;
  const auto check = [&](int64_t count) {
    RINGLET_CHECK(count >= 0 && count <= model::hub::kMaxCount);
    understood = true;
  };
  if (const auto start = model::hub::ParseRangeStart(value)) check(*start);
  if (const auto wait = model::hub::ParseRateLimit(value)) check(wait->count());
  if (const auto wait = model::hub::ParseRetryAfter(value, input.rest())) check(wait->count());
  if (!understood) throw InputError("No parser understands the value.");
}

std::vector<std::string> Seeds() {
  return {"bytes 100-199/5000", R"("api";r=0;t=55)", R"("a";r=7;t=9, "b"; r = 0; t = 300)", "120",
          std::string("Wed, 21 Oct 2015 07:28:00 GMT") + '\0' + "Wed, 21 Oct 2015 07:26:30 GMT"};
}

}  // namespace

const Target kHttpFields = {"http_fields", Run, Seeds};

}  // namespace ringlet::fuzz
