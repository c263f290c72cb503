"""Budgets on the kernels' machine code for a GB10. They stand in for a profiler, without a GPU."""

import re
import subprocess
import sysconfig
from pathlib import Path

import pytest

from support.cluster import ROOT, binary
from support.sass import count, read_kernels

ARCHITECTURE = "sm_121a"
TOOLS = Path(sysconfig.get_path("purelib"), "nvidia/cu13/bin")
LIBRARY = binary().parent / "kernels/cuda/libringlet_cuda.a"
MMA = "[HQ]MMA"
SCALED_FP4, SCALED_FP8 = r"QMMA\.SF.*E2M1\.E4M3", r"QMMA\.SF.*E4M3\.E4M3"
# Byte loads, calls, and registers that were spilled.
SLOW = r"LD[GS]?\..*\b[US]8\b|CALL|LDL|STL"


@pytest.fixture(scope="module")
def kernels():
    cache = (binary().parent / "CMakeCache.txt").read_text()
    if not LIBRARY.exists() or not re.search(r"CUDA_ARCHITECTURES:STRING=.*121a", cache):
        pytest.skip(f"This build has no code for {ARCHITECTURE}.")
    found = {kernel.name: kernel for kernel in read_kernels(LIBRARY, ARCHITECTURE, TOOLS)}
    assert len(found) > 60
    return found


def named(kernels, pattern, expected):
    found = [kernel for name, kernel in kernels.items() if re.match(pattern, name)]
    assert len(found) == expected, sorted(kernels)
    return found


def mma_loops(kernel):
    return [loop for loop in kernel.loops() if count(loop, MMA)]


def decode_loops(kernel, opcode):
    """The loops over windows have MMAs too, for a ragged end, and barriers."""
    return [loop for loop in mma_loops(kernel) if count(loop, opcode) and not count(loop, "BAR")]


# A group of weights takes two MMAs. MXFP4-CSF's has only 256 bytes, and MXFP4's 272.
@pytest.mark.parametrize(("opcode", "group_bytes"), [(SCALED_FP8, 512), (SCALED_FP4, 256)])
def test_decode_takes_at_most_three_instructions_a_weight_byte(kernels, opcode, group_bytes):
    loops = decode_loops(kernels["DecodeGemmKernel<ScaledMath>"], opcode)
    assert len(loops) == 2
    for loop in loops:
        weight_bytes = count(loop, MMA) // 2 * group_bytes
        print(f"{opcode}: {len(loop)} instructions, {32 * len(loop) / weight_bytes:.2f} a byte")
        assert 32 * len(loop) <= 3 * weight_bytes


def test_nvfp4_takes_at_most_seven_instructions_a_weight_byte(kernels):
    """It is widened to BF16, and so misses the three of the block-scaled formats."""
    loop = max(decode_loops(kernels["DecodeGemmKernel<ScaledMath>"], "HMMA"), key=len)
    assert 32 * len(loop) <= 7 * (count(loop, MMA) // 2 * 288)


@pytest.mark.parametrize(("math", "blocks"), [("ScaledMath", 3), ("Bf16Math", 2)])
def test_decode_shares_an_sm_and_starts_its_loads_together(kernels, math, blocks):
    kernel = kernels[f"DecodeGemmKernel<{math}>"]
    assert kernel.blocks_in_an_sm(256) >= blocks and kernel.stack_bytes == 0
    loops = decode_loops(kernel, MMA)
    assert len(loops) == 6
    for loop in loops:
        assert count(loop, SLOW) == 0
        first_mma = next(i for i, each in enumerate(loop) if re.match(MMA, each.opcode))
        assert count(loop[:first_mma], "LDG") >= 8


def test_a_whole_prefill_tile_has_no_branch_between_its_mmas(kernels):
    for kernel in named(kernels, "PrefillGemmKernel|TrellisGemmKernel", 11):
        opcode = "HMMA"
        if "ScaledMath" in kernel.name:
            opcode = SCALED_FP8 if "Fp8" in kernel.name else SCALED_FP4
        loops = mma_loops(kernel)
        assert len(loops) == 2 and kernel.stack_bytes == 0, kernel.name
        assert all(count(loop, SLOW) == 0 for loop in loops), kernel.name
        whole = min(loops, key=lambda loop: count(loop, "BRA"))
        mmas = [i for i, each in enumerate(whole) if re.match(opcode, each.opcode)]
        assert len(mmas) == 64 and count(whole[mmas[0] : mmas[-1]], "BRA") == 0, kernel.name
        # An MMA keeps a GB10's tensor core busy for 16 issue slots.
        print(f"{kernel.name}: {len(whole) / 64:.1f} instructions an MMA")
        assert len(whole) <= (16 if "Trellis" in kernel.name else 8) * 64, kernel.name


def test_the_all_reduce_fits_beside_a_prompts_kernels(kernels):
    beside = kernels["SumKernel"].registers_of(128)
    for kernel in named(kernels, "PrefillGemmKernel|TileAttentionKernel|SharedScoreKernel<4>", 18):
        assert kernel.blocks_in_an_sm(256, beside) >= 1, kernel.name


def test_attention_and_the_indexer_load_no_bytes_and_call_nothing(kernels):
    pattern = "TileAttentionKernel.*PrefetchedKeys|SharedScoreKernel|ScoreAndSelectKernel"
    for kernel in named(kernels, pattern, 9):
        tiles = [loop for loop in kernel.loops() if count(loop, "STS.128") and count(loop, "BAR")]
        loops = tiles + mma_loops(kernel)
        assert tiles and all(count(loop, SLOW) == 0 for loop in loops), kernel.name
        if "AlignedPiece" in kernel.name:
            assert count(tiles[0], r"LDG.*\.128"), kernel.name


def test_the_delta_rule_keeps_its_state_in_registers(kernels):
    """A thread has 32 cells of a state. A token takes four operations of arithmetic for each."""
    kernel = kernels["DeltaRuleKernel"]
    assert kernel.blocks_in_an_sm(128) >= 3 and kernel.stack_bytes == 0
    token = min((loop for loop in kernel.loops() if count(loop, "SHFL")), key=len)
    print(f"The delta rule: {len(token) / 32:.1f} instructions for a cell and a token")
    assert count(token, "FFMA|FMUL") >= 4 * 32 and len(token) <= 6.5 * 32
    assert count(token, SLOW + "|LDG|BAR") == 0 and count(token, "LDS.128") == 24
    assert kernels["PrepareDeltaKernel"].stack_bytes == 0


def test_eight_cached_values_take_at_most_thirty_instructions(kernels, tmp_path):
    cache = (binary().parent / "CMakeCache.txt").read_text()
    nvcc = re.findall(r"CUDAToolkit_NVCC_EXECUTABLE:FILEPATH=(.*)", cache)[0]
    cubin = tmp_path / "probe.cubin"
    flags = "-std=c++20 -O3 --fmad=false --expt-relaxed-constexpr -diag-suppress=554 -cubin"
    source = Path(__file__).with_name("unpack_probe.cu")
    command = [nvcc, *flags.split(), f"-arch={ARCHITECTURE}", f"-I{ROOT}", "-o", cubin, source]
    subprocess.run(command, check=True, timeout=600)
    probes = read_kernels(cubin, ARCHITECTURE, TOOLS)
    assert len(probes) == 3
    for probe in probes:
        (loop,) = probe.loops()
        print(f"{probe.name}: {len(loop) / 8:.1f} instructions for eight values")
        assert count(loop, "STS.128") == 8 and len(loop) <= 30 * 8


def test_only_weights_are_touched_before_the_wait_for_the_kernel_before(kernels):
    for kernel in kernels.values():
        waits = [i for i, each in enumerate(kernel.code) if each.opcode == "ACQBULK"]
        assert waits, kernel.name
        before = kernel.code[: waits[0]]
        assert count(before, r"STG|ST\.|ATOM|RED|EXIT") == 0, kernel.name
        assert count(before, r"LDG|LD\.") == 0 or kernel.name.startswith("Decode"), kernel.name
