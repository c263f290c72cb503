"""Includes point one way: from cli, through the daemons and their libraries, to core."""

import os
import re

import pytest

from support.cluster import ROOT

GRPC = "gRPC"  # With Protocol Buffers.
LIBRARIES = {"core", "quant", "transport", "kernels", "text", "model"}
MAY_INCLUDE = {
    "core": set(),
    "quant": {"core"},
    "transport": {"core"},
    "kernels": {"core", "quant", "transport"},
    "text": {"core"},
    "model": LIBRARIES,
    "proto": {*LIBRARIES, GRPC},
    "worker": {*LIBRARIES, "proto", GRPC},
    "coordinator": {*LIBRARIES, "proto", GRPC},
    "cli": {*LIBRARIES, "proto", "worker", "coordinator", GRPC},
}
INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)
SUFFIXES = {".h", ".cc", ".cu", ".cuh", ".inc"}


def layer_of(header, includer):
    """None for the standard library and for libraries that any layer may use."""
    if re.match(r"grpc(pp|\+\+)?/|google/protobuf/", header):
        return GRPC
    if header.endswith(".pb.h"):
        return "proto"
    path = includer.parent / header if header.startswith(".") else header
    top = os.path.normpath(path).split("/")[0]
    return top if top in {*MAY_INCLUDE, "tests", "bench"} else None


def wrong_includes(root):
    return [
        f"{path.relative_to(root)} includes {header}"
        for layer, allowed in MAY_INCLUDE.items()
        for path in sorted((root / layer).rglob("*"))
        if path.suffix in SUFFIXES
        for header in INCLUDE.findall(path.read_text())
        if layer_of(header, path.relative_to(root)) not in {None, layer, *allowed}
    ]


def test_each_top_folder_has_its_namespace():
    for layer in MAY_INCLUDE:
        own = "inline core" if layer == "core" else layer
        for path in (ROOT / layer).rglob("*"):
            if path.suffix in SUFFIXES:
                opened = re.findall(r"^namespace (ringlet.*) \{", path.read_text(), re.MULTILINE)
                inside = [name for name in opened if f"{name}::".startswith(f"ringlet::{own}::")]
                assert "ringlet" not in opened and (inside or not opened), path


def test_includes_point_one_way():
    assert all((ROOT / layer).is_dir() for layer in MAY_INCLUDE)
    assert wrong_includes(ROOT) == []


@pytest.mark.parametrize(
    ("source", "include"),
    [
        ("core/a.h", '"model/config.h"'),
        ("text/chat/a.cc", '"model/config.h"'),
        ("quant/a.h", '"kernels/ops/backend.h"'),
        ("model/a.cc", '"proto/cluster.pb.h"'),
        ("kernels/cpu/a.cc", '"../../model/config.h"'),
        ("transport/a.cc", "<grpcpp/grpcpp.h>"),
        ("proto/a.cc", '"worker/executor.h"'),
        ("worker/a.cc", "<coordinator/planner.h>"),
        ("coordinator/a.h", '"worker/executor.h"'),
        ("cli/a.cc", '"tests/support/errors.h"'),
    ],
)
def test_a_wrong_include_is_found(source, include, tmp_path):
    (tmp_path / source).parent.mkdir(parents=True)
    (tmp_path / source).write_text(f'#include <map>\n#include "core/log.h"\n#include {include}\n')
    assert wrong_includes(tmp_path) == [f"{source} includes {include[1:-1]}"]
