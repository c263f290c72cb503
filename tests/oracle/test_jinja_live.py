"""Compares the Jinja interpreter with transformers, through the jinja_probe program."""

import json
import os
import random
import subprocess
from pathlib import Path

from jinja_sources import VARIABLES
from make_jinja_cases import CASES, cases_text, render

ROOT = Path(__file__).resolve().parents[2]
PROBE = ROOT / os.environ.get("RINGLET_BUILD", "build") / "tests/text/jinja_probe"


def assert_same(sources):
    jobs = json.dumps([[source, VARIABLES] for source in sources]).encode()
    result = subprocess.run([PROBE], input=jobs, stdout=subprocess.PIPE, check=True, timeout=300)
    expected = [render(source, VARIABLES) for source in sources]
    assert expected.count(None) < len(sources) / 2
    rows = zip(sources, json.loads(result.stdout), expected, strict=True)
    differing = [row for row in rows if row[1].get("output") != row[2]]
    assert not sorted(differing, key=lambda row: len(row[0]))[:5]


def test_committed_cases_are_current():
    assert CASES.read_text() == cases_text()


def test_random_whitespace():
    rng = random.Random(1)

    def text():
        return "".join(rng.choices([" ", "\t", "\n", "\r\n", "\u00a0", "a"], k=rng.randint(0, 3)))

    def tag(opening, inside, closing):
        left, right = rng.choices(["", "-", "+"], [8, 4, 1], k=2)
        return f"{text()}{opening}{left} {inside} {right}{closing}{text()}"

    def piece():
        return rng.choice(
            [
                tag("{{", "n", "}}"),
                tag("{#", "c", "#}"),
                tag("{%", "if n", "%}") + tag("{%", "endif", "%}"),
                tag("{%", "raw", "%}") + tag("{%", "endraw", "%}"),
            ]
        )

    assert_same([piece() + piece() + piece() for _ in range(3000)])


def test_random_scopes():
    rng = random.Random(1)

    def block(depth):
        return "".join(statement(depth) for _ in range(rng.randint(1, 3)))

    def statement(depth):
        a, b = rng.choices(["n", "s", "x"], k=2)
        if depth == 0 or rng.random() < 0.5:
            return rng.choice([f"[{{{{ {a} }}}}]", f"{{% set {a} = {rng.choice([b, 1, 2])} %}}"])
        first, second, f = block(depth - 1), block(depth - 1), f"f{depth}"
        return rng.choice(
            [
                f"{{% if {a} %}}{first}{{% else %}}{second}{{% endif %}}",
                f"{{% for {a} in [0, 3] if {b} %}}{first}{{% else %}}{second}{{% endfor %}}",
                f"{{% set {a} %}}{first}{{% endset %}}",
                f"{{% filter upper %}}{first}{{% endfilter %}}",
                f"{{% generation %}}{first}{{% endgeneration %}}",
                f"{{% macro {f}({a}=4) %}}{first}{{% endmacro %}}{second}{{{{ {f}() }}}}",
            ]
        )

    assert_same([block(3) for _ in range(2000)])


def test_random_slices():
    rng = random.Random(1)
    bounds = ["", "", "", *range(-16, 17)]
    slices = [":".join(map(str, rng.choices(bounds, k=3))) for _ in range(1000)]
    assert_same([f"{{{{ s[{part}], floats[{part}], 'ascii'[{part}] }}}}" for part in slices])
