#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include <cmath>
#include <latch>
#include <numeric>
#include <thread>

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "core/actor.h"
#include "core/dtype.h"
#include "core/hash.h"
#include "core/json_file.h"
#include "core/os/address.h"
#include "core/os/file.h"
#include "core/os/scratch_folder.h"
#include "core/units.h"
#include "tests/support/errors.h"

namespace ringlet::inline core {
namespace {

namespace fs = std::filesystem;

#if defined(__aarch64__)
using CompilerF16 = __fp16;
#else
using CompilerF16 = _Float16;
#endif

TEST(DType, F16WidensAsTheCompilerDoes) {
  for (uint32_t bits = 0; bits <= 0xFFFF; ++bits) {
    const auto half = static_cast<uint16_t>(bits);
    const auto expected = static_cast<float>(std::bit_cast<CompilerF16>(half));
    if (std::isnan(expected)) {
      ASSERT_TRUE(std::isnan(F16ToFloat(half))) << bits;
    } else {
      ASSERT_EQ(std::bit_cast<uint32_t>(F16ToFloat(half)), std::bit_cast<uint32_t>(expected));
    }
  }
}

// Every value and every tie of either format ends in 12 zero bits. This visits each such float and
// its two neighbours, which is every place where the result of narrowing can change.
template <class Body>
void ForEachEdge(const Body& body) {
  for (uint32_t high = 0; high < 1 << 20 && !testing::Test::HasFailure(); ++high) {
    for (const int step : {-1, 0, 1}) body(std::bit_cast<float>((high << 12) + step));
  }
}

TEST(DType, F16NarrowsAsTheCompilerDoes) {
  ForEachEdge([](float value) {
    if (std::isnan(value)) {
      ASSERT_TRUE(std::isnan(F16ToFloat(FloatToF16(value))));
    } else {
      ASSERT_EQ(FloatToF16(value), std::bit_cast<uint16_t>(static_cast<CompilerF16>(value)));
    }
  });
}

TEST(DType, Bf16RoundsToEightBitsAsTheCLibraryDoes) {
  ForEachEdge([](float value) {
    const float got = Bf16ToFloat(FloatToBf16(value));
    if (std::isnan(value)) {
      ASSERT_TRUE(std::isnan(got));
      return;
    }
    const int last_place = std::clamp(std::ilogb(value), -126, 127) - 7;
    const float expected = std::ldexp(std::rint(std::ldexp(value, -last_place)), last_place);
    ASSERT_EQ(std::bit_cast<uint32_t>(got), std::bit_cast<uint32_t>(expected)) << value;
  });
}

TEST(DType, ElementsNeedNoAlignmentAndLeaveTheirNeighbours) {
  for (const DType dtype : {DType::kF32, DType::kBf16, DType::kF16}) {
    alignas(4) std::array<std::byte, 13> bytes = {};
    StoreElement(dtype, &bytes[1], 1, -1.5F);
    for (const int i : {0, 1, 2}) EXPECT_EQ(LoadElement(dtype, &bytes[1], i), i == 1 ? -1.5F : 0);
  }
}

// Seeds and fingerprints must mean the same in every build.
TEST(Hash, MixIsSplitMix64) {
  EXPECT_EQ(Mix(0, 0), 0xE220A8397B1DCDAF);
  EXPECT_EQ(Mix(0, 1), 0x6E789E6AA1B965F4);
  EXPECT_NE(MixText(MixText(0, "ab"), "c"), MixText(MixText(0, "a"), "bc"));
}

TEST(Sizes, AreReadInDecimalAndBinaryUnits) {
  EXPECT_EQ(ParseSize("96GB"), 96'000'000'000);
  EXPECT_EQ(ParseSize("121GiB"), 121 * kGiB);
  EXPECT_EQ(ParseSize(" 1.5 tb "), 1'500'000'000'000);
  EXPECT_EQ(ParseSize("1B"), 1);
  EXPECT_THAT([] { ParseSize("1 2GB"); }, FailsWith("is not a size"));
  for (const char* text : {"", "96", "GB", "96G", "-1GB", "0GB", "0.1B", "1e3GB", "infGB", "nanGB",
                           "1,5GB", "96GBs", "99999999TB"}) {
    EXPECT_THAT([&] { ParseSize(text); }, FailsWith(fmt::format("'{}'", text), "such as 96GB"));
  }
}

TEST(Sizes, AreWrittenInTheLargestUnitThatFits) {
  EXPECT_EQ(FormatBytes(1023), "1023 B");
  EXPECT_EQ(FormatBytes(kKiB), "1.0 KiB");
  EXPECT_EQ(FormatBytes(3 * kGiB / 2), "1.5 GiB");
  EXPECT_EQ(FormatBytes(2048 * kKiB * kGiB), "2048.0 TiB");
}

TEST(Address, IsWrittenAsItIsRead) {
  for (const char* text :
       {"127.0.0.1:50051", "node-1.local:65535", "[::1]:1", "[fe80::1%eth0]:80"}) {
    EXPECT_EQ(Address::Parse(text).ToString(), text);
  }
  EXPECT_EQ(Address::Parse("[::1]:80").host, "::1");
  EXPECT_EQ(Address::Parse("[::1]:80").port, 80);
}

TEST(Address, RefusesWhatIsNotHostAndPort) {
  for (const char* text : {"", "node", "node:", ":80", "[]:80", "node:0", "node:65536", "node:-1",
                           "node:80x", "node:99999999999", "http://node:80", "[::1]", "::1",
                           "fe80::1", "[::1:80", "[node:80", "node:80:81"}) {
    EXPECT_THAT([&] { Address::Parse(text); }, FailsWith(fmt::format("'{}'", text), "HOST:PORT"));
  }
}

TEST(Descriptor, AssignmentClosesTheOldFileAndEmptiesTheSource) {
  std::array<Descriptor, 2> files = {Descriptor(open("/dev/null", O_RDONLY)),
                                     Descriptor(open("/dev/null", O_RDONLY))};
  const int old = files[0].get();
  files[0] = std::move(files[1]);
  EXPECT_EQ(fcntl(old, F_GETFD), -1);
  EXPECT_NE(fcntl(files[0].get(), F_GETFD), -1);
  EXPECT_FALSE(files[1]);
}

class FileTest : public testing::Test {
 protected:
  int64_t CountFiles() const { return std::distance(fs::directory_iterator(folder.path()), {}); }

  const ScratchFolder folder;
  const fs::path path = folder.path() / "file";
};

TEST_F(FileTest, OutputAppearsWholeOnCommit) {
  WriteFile(path, "old");
  {
    OutputFile file(path);
    for (const std::string_view part : {"ne", "", "w"}) file.Append(std::as_bytes(std::span(part)));
    EXPECT_EQ(ReadFile(path, 3), "old");
    file.Commit();
  }
  EXPECT_EQ(ReadFile(path, 3), "new");
  EXPECT_EQ(CountFiles(), 1);
}

TEST_F(FileTest, OutputThatIsAbandonedOrFailsLeavesNothing) {
  {
    const OutputFile abandoned(path);
  }
  EXPECT_EQ(CountFiles(), 0);
  EXPECT_THAT([&] { WriteFile(path / "below", ""); }, FailsWith<Error>("below", "No such file"));
  fs::create_directory(path);
  EXPECT_THAT([&] { WriteFile(path, "text"); }, FailsWith<Error>(path.string(), "Is a directory"));
  EXPECT_EQ(CountFiles(), 1);
}

TEST_F(FileTest, InputSaysWhyItCannotBeRead) {
  EXPECT_THAT([&] { ReadFile(path, 9); }, FailsWith(path.string(), "No such file"));
  ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
  EXPECT_THAT([&] { ReadFile(path, 9); }, FailsWith("not a regular file"));
  WriteFile(path, "four");
  EXPECT_THAT([&] { ReadFile(path, 3); }, FailsWith("4 B", "limit of 3 B"));
  std::array<std::byte, 3> bytes;
  EXPECT_THAT([&] { InputFile(path).ReadAt(2, bytes); }, FailsWith("at byte 4", "it ends there"));
}

TEST(Mailbox, KeepsAReserveBeyondItsCapacityAndRunsWhatItTookInOrder) {
  EventLoop loop(3);
  Mailbox mailbox(loop, 5);
  std::latch started(1);
  std::latch released(1);
  std::latch drained(1);
  mailbox.Post([&] {
    started.count_down();
    released.wait();
  });
  started.wait();

  std::vector<int> ran;
  int taken = 0;
  const auto task = [&] { return [&ran, number = taken] { ran.push_back(number); }; };
  while (taken < 100'000 && mailbox.TryPost(task())) ++taken;
  EXPECT_EQ(taken, 5);
  while (taken < 100'000 && mailbox.TryPostUrgent(task())) ++taken;
  EXPECT_EQ(taken, 5 + 2048);
  mailbox.Post([&] { drained.count_down(); });
  released.count_down();
  drained.wait();
  EXPECT_TRUE(mailbox.TryPost([] {}));
  loop.Stop();

  std::vector<int> expected(taken);
  std::iota(expected.begin(), expected.end(), 0);
  EXPECT_EQ(ran, expected);
}

// Gives 1 for an event that is the next one of its sender, and otherwise 0.
struct OrderChecker {
  using Event = std::pair<int, int>;
  using Effect = int;
  std::vector<Effect> Apply(const Event& event) { return {event.second == next[event.first]++}; }
  std::array<int, 3> next = {};
};

TEST(Actor, AppliesEachSendersEventsOneAtATimeAndInOrder) {
  constexpr int kEvents = 2000;
  std::latch done(3 * kEvents);
  int in_order = 0;
  EventLoop loop(3);
  Actor<OrderChecker> actor(loop, 64, {}, [&](int is_next) {
    in_order += is_next;
    done.count_down();
  });
  std::array<std::jthread, 3> senders;
  for (int sender = 0; sender < 3; ++sender) {
    senders[sender] = std::jthread([&actor, sender] {
      for (int i = 0; i < kEvents; ++i) {
        while (!actor.TrySend({sender, i})) std::this_thread::yield();
      }
    });
  }
  done.wait();
  loop.Stop();
  EXPECT_EQ(in_order, 3 * kEvents);
}

TEST(WithIntegers, LeavesNoDoubleWhereAnIntegerIsRead) {
  const auto read = [](const char* text) {
    return WithIntegers(nlohmann::json::parse(text), {"seconds"}).dump();
  };
  EXPECT_EQ(read(R"({"a": [9000.0, -1e17, 18446744073709551615], "b": {"seconds": 0.5}})"),
            R"({"a":[9000,-100000000000000000,18446744073709551615],"b":{"seconds":0.5}})");
  for (const char* text : {"0.5", "[[7, -1e53]]", R"({"a": {"b": 18446744073709551616}})"})
    EXPECT_THAT([&] { read(text); }, FailsWith("where an integer belongs")) << text;
}

}  // namespace
}  // namespace ringlet::inline core
