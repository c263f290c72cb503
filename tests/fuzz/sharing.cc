// The input is a byte that chooses what one node tells another, and then that.
#include <cstring>

#include "cli/hosts/node_orders.h"
#include "core/error.h"
#include "model/shard_cache/skeleton.h"
#include "tests/fuzz/target.h"

namespace ringlet::fuzz {
namespace {

void RunSlice(Input& input) {
  constexpr int64_t kFileSize = int64_t{1} << 40;
  model::Slice piece;
  std::memcpy(&piece, input.Exactly(sizeof piece).data(), sizeof piece);
  if (!piece.IsPieceWithin(kFileSize)) throw InputError("It is no piece.");
  RINGLET_CHECK(piece.offset + piece.span() <= kFileSize && piece.bytes() <= piece.span());
  int64_t bytes = 0;
  for (const model::Slice& each : piece.Cut()) {
    RINGLET_CHECK(each.IsPieceWithin(piece.offset + piece.span()));
    bytes += each.bytes();
  }
  RINGLET_CHECK(bytes == piece.bytes());
}

void RunSkeleton(std::string_view json) {
  model::Skeleton skeleton;
  try {
    skeleton = model::Skeleton::Parse(json);
  } catch (const Error& error) {
    throw InputError("{}", error.what());
  }
  for (const auto& [name, text] : skeleton.configs) RINGLET_CHECK(name.find('/') == name.npos);
  for (const auto& [size, end, place] : skeleton.files) RINGLET_CHECK(end > 0 && end <= size);
}

void Run(std::string_view bytes) {
  Input input(bytes);
  switch (input.Byte() % 4) {
    case 0:
      return RunSlice(input);
    case 1:
      return RunSkeleton(input.rest());
    case 2:
      return void(cli::ParseNodeOrder(input.rest()));
    default:
      return void(cli::ParseNodeBeat(input.rest()));
  }
}

std::vector<std::string> Seeds() {
  return {'\0' + BytesOfValue(model::Slice{1, 4096, 100, 384, 1152}),
          '\1' + model::Skeleton{{{"config.json", "{}"}}, {{900, 80}, {70, 16}}, 1}.ToJson(),
          '\2' + cli::ToLine(cli::NodeOrder{{"--threads", "2"}, 1, "a:1", "token"}),
          '\3' + cli::ToLine(cli::NodeBeat{{{7, 99}}, true, 2})};
}

}  // namespace

const Target kSharing = {"sharing", Run, Seeds};

}  // namespace ringlet::fuzz
