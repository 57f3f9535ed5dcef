"""Every Python block and C program in the README and docs runs, and prints what its "prints:" comments say."""

import os
import re
import subprocess

import pytest

import tenon
from staged import BUILD, ROOT

PAGES = [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/*.md"))]


def blocks(language, needed=""):
    return [
        pytest.param(source, id=f"{page.name}-{index + 1}")
        for page in PAGES
        for index, source in enumerate(
            re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
        )
        if needed in source
    ]


def check_output(source, printed):
    for line in re.findall(r"(?:#|/\*) prints: (.*?)(?: \*/)?$", source, re.MULTILINE):
        assert line in printed.splitlines()


@pytest.mark.parametrize("source", blocks("python"))
def test_python_block(source, script, request):
    if "fashion-mnist" in source:
        request.getfixturevalue("fashion")  # skips, where the block would download the set
    if "import torch" in source:
        pytest.importorskip("torch")
    check_output(source, script(source))


@pytest.mark.parametrize("source", blocks("c", "int main("))
def test_c_program(source, tmp_path, request):
    if "fashion-mnist" in source:
        request.getfixturevalue("fashion")
    (tmp_path / "program.c").write_text(source)
    flags = ["-std=c11", "-Wall", "-Werror", f"-I{ROOT}/include", f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-ltenon", "-lm"]
    subprocess.run([os.environ.get("CC", "cc"), "program.c", *flags], cwd=tmp_path, check=True)
    check_output(source, subprocess.check_output(["./a.out"], cwd=tmp_path, text=True))


def test_netdef_page():
    """Whole nets build as they stand, and single layers with a last one added."""
    page = (ROOT / "docs/netdef.md").read_text().split("## Options")[0]
    netdefs = re.findall("`(.*?)`", "".join(re.findall(r"^\| (`.*?) \|", page, re.MULTILINE)))
    assert len(netdefs) > 30
    for netdef in netdefs:
        logits = tenon.layers.net(tenon.Params(), netdef + "-3n", tenon.zeros((2, 1, 28, 28)))
        assert logits.shape == (2, 3)
