#include "kernels/cpu/simd.h"

#include <sys/auxv.h>

#include <cstdlib>
#include <string>

#include "core/error.h"

namespace ringlet::kernels {
namespace {

// Newer instructions help mostly with rounded GEMMs, so the rest is shared.
[[maybe_unused]] Simd Extended(Simd base, const char* name, const Fp4Gemms& fp4,
                               const RoundedGemm* fp8, const RoundedGemm* exact_fp8) {
  base.name = name;
  base.mxfp4 = &fp4.mxfp4;
  base.nvfp4 = &fp4.nvfp4;
  base.fp8 = fp8;
  base.exact_fp8 = exact_fp8;
  return base;
}

}  // namespace

// Those with BF16 are faster still, but less accurate, so they are used only if named.
std::vector<const Simd*> SupportedSimd() {
#if defined(__x86_64__)
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
      !__builtin_cpu_supports("f16c")) {
    return {&kPortableSimd};
  }
  if (!__builtin_cpu_supports("avx512bw") || !__builtin_cpu_supports("avx512vl") ||
      !__builtin_cpu_supports("avx512vbmi") || !__builtin_cpu_supports("avx512vnni") ||
      !__builtin_cpu_supports("avx512bf16")) {
    return {&kAvx2Simd, &kPortableSimd};
  }
  Simd wider = kAvx2Simd;
  wider.multiply = MultiplyWithAvx512;
  static const Simd kAvx512 = Extended(wider, "avx512", kAvx512Fp4, &kAvx512Fp8, &kAvx512Fp8InF32);
  static const Simd kBf16 =
      Extended(wider, "avx512-bf16", kAvx512Fp4, &kAvx512Fp8InBf16, &kAvx512Fp8InBf16);
  return {&kAvx512, &kBf16, &kAvx2Simd, &kPortableSimd};
#elif defined(__aarch64__)
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) == 0) return {&kNeonSimd, &kPortableSimd};
  static const Simd kDotProduct =
      Extended(kNeonSimd, "neon-dotprod", kDotProductFp4, nullptr, nullptr);
  if (constexpr uint64_t kBoth = HWCAP2_I8MM | HWCAP2_BF16; (getauxval(AT_HWCAP2) & kBoth) != kBoth)
    return {&kDotProduct, &kNeonSimd, &kPortableSimd};
  static const Simd kI8mm = Extended(kNeonSimd, "neon-i8mm", kI8mmFp4, nullptr, nullptr);
  static const Simd kBf16 = Extended(kNeonSimd, "neon-i8mm-bf16", kI8mmFp4, &kBfdotFp8, &kBfdotFp8);
  return {&kI8mm, &kBf16, &kDotProduct, &kNeonSimd, &kPortableSimd};
#else
  return {&kPortableSimd};
#endif
}

const Simd& ChosenSimd() {
  const char* wish = std::getenv("RINGLET_CPU_KERNELS");
  std::string names;
  for (const Simd* simd : SupportedSimd()) {
    if (wish == nullptr || *wish == '\0' || std::string_view(wish) == simd->name) return *simd;
    names += fmt::format("{}{}", names.empty() ? "" : ", ", simd->name);
  }
  throw InputError(
      "RINGLET_CPU_KERNELS is '{}', and this CPU has {}. Choose one of those, or unset it.", wish,
      names);
}

}  // namespace ringlet::kernels
