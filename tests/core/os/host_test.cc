#include "core/os/host.h"

#include <map>

#include <gmock/gmock.h>

#include "core/units.h"
#include "tests/support/errors.h"
#include "tests/support/kernel_files.h"

namespace ringlet::inline core {
namespace {

class AvailableMemoryTest : public testing::Test, public KernelFiles {
 protected:
  AvailableMemoryTest() { SetMemory(/*free=*/2 * kGiB, /*available=*/117 * kGiB); }

  void JoinVersion2(const std::string& cgroup, const std::string& mounted = "/") const {
    Put("proc/self/cgroup", "0::" + cgroup + "\n");
    Put("proc/self/mountinfo",
        "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
        "30 22 0:26 " +
            mounted + " /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n");
  }

  // As systemd's hybrid layout has it, with a version 2 hierarchy that controls nothing.
  void JoinVersion1(const std::string& cgroup, const std::string& mounted = "/") const {
    Put("proc/self/cgroup", "5:cpu,cpuacct:/other\n4:hugetlb,memory:" + cgroup + "\n0::/\n");
    Put("proc/self/mountinfo",
        "31 30 0:27 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n"
        "32 30 0:28 / /sys/fs/cgroup/cpu rw - cgroup cgroup rw,cpu,cpuacct\n"
        "33 30 0:29 " +
            mounted + " /sys/fs/cgroup/memory rw - cgroup cgroup rw,hugetlb,memory\n");
  }

  void Set(const std::string& file, int64_t gibibytes) const {
    Put("sys/fs/cgroup/" + file, fmt::format("{}\n", gibibytes * kGiB));
  }

  void SetStat(const std::string& folder, const std::map<std::string, int64_t>& gibibytes) const {
    std::string text;
    for (const auto& [label, size] : gibibytes) text += fmt::format("{} {}\n", label, size * kGiB);
    Put("sys/fs/cgroup/" + folder + "/memory.stat", text);
  }

  int64_t Available() const { return AvailableMemory(root()); }
};

TEST_F(AvailableMemoryTest, WithoutALimitItIsMemAvailable) {
  EXPECT_EQ(Available(), 117 * kGiB);
  JoinVersion2("/job");
  Put("sys/fs/cgroup/job/memory.max", "max\n");
  Set("job/memory.current", 100);
  EXPECT_EQ(Available(), 117 * kGiB);
  JoinVersion1("/job");
  Put("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "9223372036854771712\n");
  EXPECT_EQ(Available(), 117 * kGiB);
}

TEST_F(AvailableMemoryTest, PageCacheIsRoomButSharedMemoryIsNot) {
  JoinVersion2("/job");
  Set("job/memory.max", 64);
  Set("job/memory.current", 60);
  SetStat("job", {{"anon", 6},
                  {"file", 53},
                  {"shmem", 3},
                  {"active_file", 20},
                  {"inactive_file", 30},
                  {"slab_reclaimable", 1}});
  EXPECT_EQ(Available(), 55 * kGiB);
  Set("job/memory.high", 32);
  EXPECT_EQ(Available(), 23 * kGiB);
  Set("job/memory.high", 8);
  EXPECT_EQ(Available(), 0);
}

TEST_F(AvailableMemoryTest, AnAncestorThatSiblingsHaveFilledDecides) {
  JoinVersion2("/pods/pod/worker");
  Set("pods/pod/worker/memory.max", 64);
  Set("pods/memory.max", 100);
  Set("pods/memory.current", 70);
  Set("pods/other/memory.max", 1);
  EXPECT_EQ(Available(), 30 * kGiB);
  SetMemory(kGiB, 20 * kGiB);
  EXPECT_EQ(Available(), 20 * kGiB);
}

TEST_F(AvailableMemoryTest, Version1CountsItsWholeSubtree) {
  JoinVersion1("/slurm/job");
  Set("memory/slurm/memory.limit_in_bytes", 48);
  Set("memory/slurm/memory.usage_in_bytes", 40);
  SetStat("memory/slurm",
          {{"inactive_file", 1}, {"total_active_file", 10}, {"total_inactive_file", 20}});
  EXPECT_EQ(Available(), 38 * kGiB);
  SetStat("memory/slurm/job", {{"hierarchical_memory_limit", 16}});
  EXPECT_EQ(Available(), 16 * kGiB);
}

TEST_F(AvailableMemoryTest, AContainerSeesItsCgroupAtTheMountPoint) {
  Set("memory.max", 8);
  JoinVersion2("/");
  EXPECT_EQ(Available(), 8 * kGiB);
  JoinVersion2("/elsewhere", "/docker/1");
  EXPECT_EQ(Available(), 117 * kGiB);
  Set("memory/inner/memory.limit_in_bytes", 4);
  JoinVersion1(R"(/a\x2db c/inner)", R"(/a\134x2db\040c)");
  EXPECT_EQ(Available(), 4 * kGiB);
}

TEST(DriverPools, AreReadFromItsParameters) {
  const KernelFiles files;
  EXPECT_FALSE(DriverPoolsMemory(files.root()));
  files.Put("proc/driver/nvidia/params", "EnableGpuFirmware: 18\nEnableSystemMemoryPools: 529\n");
  EXPECT_TRUE(DriverPoolsMemory(files.root()));
  files.Put("proc/driver/nvidia/params", "EnableGpuFirmware: 18\nEnableSystemMemoryPools: 0\n");
  EXPECT_FALSE(DriverPoolsMemory(files.root()));
}

TEST(KexecHandover, ShowsAsMoreFreeCmaThanThereIs) {
  const KernelFiles files;
  files.Put("proc/meminfo", "CmaTotal:  32768 kB\nCmaFree:  32768 kB\n");
  EXPECT_FALSE(HasKexecHandoverScratch(files.root()));
  files.Put("proc/meminfo", "CmaTotal:  0 kB\nCmaFree:  9750528 kB\n");
  EXPECT_TRUE(HasKexecHandoverScratch(files.root()));
}

TEST_F(AvailableMemoryTest, MemFreeIsNoSubstitute) {
  Put("proc/meminfo", "MemFree: 1000 kB\n");
  EXPECT_THAT([&] { Available(); }, FailsWith<Error>("MemAvailable", "Mount /proc"));
}

}  // namespace
}  // namespace ringlet::inline core
