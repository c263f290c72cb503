// Preloaded into `ringlet` under QEMU. It starts its workers by executing itself, which the host's
// kernel refuses without a binfmt handler, so this executes the script RINGLET_IN_QEMU instead.
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>
#include <string_view>

namespace {

const char* const kScript = std::getenv("RINGLET_IN_QEMU");

// The host's programs would inherit it.
[[gnu::constructor]] void ForgetPreload() { unsetenv("LD_PRELOAD"); }

}  // namespace

// Runs between fork and exec, so it allocates nothing.
extern "C" int execve(const char* path, char* const* argv, char* const* envp) noexcept {
  return static_cast<int>(
      syscall(SYS_execve, std::string_view(path) == "/proc/self/exe" ? kScript : path, argv, envp));
}
