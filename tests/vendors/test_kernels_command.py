"""`tenon kernels`, on a machine with no OpenCL driver."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from cards import CARDS


@pytest.fixture
def kernels(tenon, tmp_path):
    def run(*arguments):
        environment = os.environ | {"OCL_ICD_VENDORS": str(tmp_path / "no drivers")}
        command = [tenon, "kernels", *arguments]
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False)

    return run


def lines(done):
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_every_listed_card_can_be_planned_for(kernels):
    names = [line["card"] for line in lines(kernels("--for", "list", "--json"))]
    assert {*CARDS, "sm_90", "cpu", "gpu", "mali", "adreno"} <= set(names)
    assert [line.split()[0] for line in kernels("--for", "list").stdout.splitlines()] == names
    for name in names:
        assert lines(kernels("lenet", "--for", name, "--precision", "fp16", "--json"))[-1]["device"] == name


def test_json_gives_each_launch_and_a_summary(kernels):
    *launches, summary = lines(kernels("matmul:512", "--for", "dg2", "--precision", "bf16", "--out", "k", "--json"))
    keys = {"launch", "kernel", "file", "options", "operations", "instruction", "matrix_units", "items", "group_size"}
    assert all(set(launch) == keys for launch in launches)
    assert sum(launch["operations"] for launch in launches) == 2 * 512**3
    assert (launches[0]["instruction"], launches[0]["options"]) == ("dpas8", "-cl-intel-256-GRF-per-thread")
    assert (summary["launches"], summary["share_on_matrix_units"]) == (len(launches), 1)
    assert lines(kernels("matmul:512", "--for", "dg2", "--json"))[-1]["share_on_matrix_units"] == 0


def test_files_stand_alone_and_are_named_by_their_contents(kernels, tmp_path):
    texts = {}
    for card in ("gfx1100", "bmg", "gfx1100"):
        for launch in lines(kernels("lenet", "--for", card, "--precision", "bf16", "--out", "a/b", "--json"))[:-1]:
            text = (tmp_path / launch["file"]).read_text()
            assert texts.setdefault(Path(launch["file"]).name, text) == text
            assert len(re.findall(r"kernel void run\(", text)) == 1 and "#include" not in text
    assert {file.name for file in (tmp_path / "a/b").iterdir()} == set(texts)
    assert len(set(texts.values())) == len(texts)


def test_nothing_is_written_unless_asked(kernels, tmp_path):
    assert not any("file" in line for line in lines(kernels("lenet", "--for", "sm_75", "--json")))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["lenet", "--for", "gfx9999"], 2, "'gfx9999'"),
        (["--for", "dg2"], 2, "name a net"),
        (["lenet", "--for", "dg2", "--out", "taken"], 1, "taken"),
    ],
)
def test_mistakes_are_named(kernels, tmp_path, arguments, status, cause):
    (tmp_path / "taken").write_text("a file")
    done = kernels(*arguments)
    assert done.returncode == status and cause in done.stderr
