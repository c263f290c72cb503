#include "core/os/contained.h"

#include <sys/mman.h>
#include <unistd.h>

#include <gtest/gtest.h>

#include "core/units.h"

namespace ringlet {
namespace {

TEST(Contained, AForkThatWaitsForEverIsReplaced) {
  void* shared =
      mmap(nullptr, sizeof(int), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  ASSERT_NE(shared, MAP_FAILED);
  const auto task = [forks = static_cast<int*>(shared)] {
    if (++*forks == 1) pause();
    return std::to_string(*forks);
  };
  EXPECT_EQ(RunContained(task, std::chrono::seconds(3), 512 * kMiB), "2");
  munmap(shared, sizeof(int));
}

}  // namespace
}  // namespace ringlet
