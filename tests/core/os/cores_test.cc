#include "core/os/cores.h"

#include <gmock/gmock.h>

#include "tests/support/kernel_files.h"

namespace ringlet::inline core {
namespace {

class FastestCoresTest : public testing::Test, public KernelFiles {};

TEST_F(FastestCoresTest, AreTheBigOnesOfEveryClusterOrElseAll) {
  const std::vector cores = {0, 1, 2, 3};
  EXPECT_EQ(FastestCores(cores, root()), cores);
  for (int core = 0; const char* capacity : {"718", "997", "731", "1024"})
    Put(fmt::format("sys/devices/system/cpu/cpu{}/cpu_capacity", core++), capacity);
  EXPECT_THAT(FastestCores(cores, root()), testing::ElementsAre(1, 3));
  EXPECT_THAT(FastestCores(std::vector{0, 2}, root()), testing::ElementsAre(0, 2));
}

}  // namespace
}  // namespace ringlet::inline core
