"""A folder is compiled as one file, where one source's helper could take another's calls."""

import re
from collections import defaultdict

from support.cluster import ROOT

FOLDERS = "bench cli coordinator core kernels model proto quant tests text transport worker"
UNNAMED = re.compile(r"^namespace \{$(.*?)^\}  // namespace$", re.MULTILINE | re.DOTALL)
FUNCTION = re.compile(r"^(?![ /#]|TEST|INSTANTIATE)[^(=\n]*?(?<![:\w])([A-Z]\w*)\(", re.MULTILINE)


def clashes(sources, headers):
    """Functions in an unnamed namespace whose name another file of the folder has too."""
    owners = defaultdict(set)
    for path in [*sources, *headers]:
        for name in FUNCTION.findall(path.read_text()):
            owners[name].add(path.stem)
    return sorted(
        f"{path.name}: {name}"
        for path in sources
        for name in set(FUNCTION.findall("".join(UNNAMED.findall(path.read_text()))))
        if len(owners[name]) > 1 and name != "PrintTo"  # GoogleTest finds that by its type.
    )


def test_no_helper_has_the_name_of_another_function_in_its_folder():
    found = []
    for top in FOLDERS.split():
        for folder in {path.parent for path in (ROOT / top).rglob("*.cc")}:
            if folder == ROOT / "tests/fuzz":  # Its sources are compiled apart.
                continue
            sources = [*folder.glob("*.cc"), *folder.glob("*.cu")]
            found += [f"{folder}/{c}" for c in clashes(sources, [*folder.glob("*.*h")])]
    assert found == []


def test_a_clash_is_found(tmp_path):
    for name, argument in (("a.cc", "int"), ("b.cc", "double")):
        text = f"namespace {{\nint Half({argument} x) {{ return x / 2; }}\n}}  // namespace\n"
        (tmp_path / name).write_text(text)
    assert clashes([*tmp_path.iterdir()], []) == ["a.cc: Half", "b.cc: Half"]
