"""Reads the machine code of CUDA kernels, as cuobjdump prints it."""

import os
import re
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

INSTRUCTION = re.compile(r"^\s+/\*([0-9a-f]+)\*/\s+(?:@!?U?P\w+ )?(\S+)([^;]*);", re.MULTILINE)
USAGE = re.compile(r"Function (\S+):\s+REG:(\d+) STACK:(\d+)")
REGISTERS_IN_AN_SM = 65536


@dataclass(frozen=True)
class Instruction:
    address: int
    opcode: str
    target: int | None  # Of a branch.


Code = Sequence[Instruction]


def count(code: Code, pattern: str) -> int:
    """The instructions whose opcode starts with a match."""
    return sum(1 for instruction in code if re.match(pattern, instruction.opcode))


@dataclass(frozen=True)
class Kernel:
    name: str
    registers: int
    stack_bytes: int
    code: Code

    def loops(self) -> Iterator[Code]:
        """Each without the loops inside it."""
        ends: dict[int, int] = {}
        last_exit = max(each.address for each in self.code if each.opcode == "EXIT")
        for instruction in self.code:
            # After the last exit come the slow paths of warps that have diverged.
            if (
                instruction.target is not None
                and instruction.target <= instruction.address < last_exit
            ):
                ends[instruction.target] = instruction.address
        for start, end in ends.items():
            inner = [(a, b) for a, b in ends.items() if start < a and b < end]
            yield [
                instruction
                for instruction in self.code
                if start <= instruction.address <= end
                and not any(a <= instruction.address <= b for a, b in inner)
            ]

    def blocks_in_an_sm(self, threads: int, beside: int = 0) -> int:
        """As far as registers limit them, when `beside` of those are taken."""
        return (REGISTERS_IN_AN_SM - beside) // self.registers_of(threads)

    def registers_of(self, threads: int) -> int:
        return threads * -(-self.registers // 8) * 8


def parse_code(text: str) -> Code:
    return [
        Instruction(
            int(address, 16),
            opcode,
            int(operands.split()[-1], 16) if opcode.startswith("BRA") else None,
        )
        for address, opcode, operands in INSTRUCTION.findall(text)
    ]


def read_kernels(file: Path, architecture: str, tools: Path) -> list[Kernel]:
    """`tools` is the folder of cuobjdump and nvdisasm."""

    def output(*command: str | Path, given: str | None = None) -> str:
        path = f"{tools}:{os.environ['PATH']}"
        return subprocess.run(
            command,
            input=given,
            env={"PATH": path},
            stdout=subprocess.PIPE,
            text=True,
            check=True,
            timeout=600,
        ).stdout

    def dump(option: str) -> str:
        return output("cuobjdump", option, "--gpu-architecture", architecture, file)

    usage = {
        name: (int(used), int(stack)) for name, used, stack in USAGE.findall(dump("-res-usage"))
    }
    parts = re.split(r"Function : (\S+)", dump("-sass"))[1:]
    names = output("c++filt", "--no-params", given="\n".join(parts[::2])).splitlines()
    return [
        Kernel(
            re.sub(r"(\w+|\(anonymous namespace\))::|\s", "", name),
            *usage[symbol],
            parse_code(text),
        )
        for name, symbol, text in zip(names, parts[::2], parts[1::2], strict=True)
    ]
