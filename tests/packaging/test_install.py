"""The installed tree and the .deb, moved and used from outside the checkout."""

import gzip
import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

BUILD = Path(os.environ.get("TENON_BUILD", "build")).resolve()
CONSUMER = Path(__file__).parent / "consumer"
FASHION = Path("/usr/share/datasets/fashion-mnist")


def run(*command, cwd="/", **variables):
    words = [str(word) for word in command]
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    result = subprocess.run(words, cwd=cwd, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def unpack_deb(folder):
    if not shutil.which("dpkg-shlibdeps"):
        pytest.skip("dpkg-dev is not installed")
    run("cpack", "-G", "DEB", "-B", folder, cwd=BUILD)
    (package,) = folder.glob("*.deb")
    assert "libcjson" in run("dpkg-deb", "--field", package, "Depends").stdout
    run("dpkg-deb", "--extract", package, folder / "root")
    return folder / "root/usr"


@pytest.fixture(scope="module", params=["install", "deb"])
def prefix(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    if request.param == "deb":
        return unpack_deb(folder)
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture
def libraries(prefix):
    return next(prefix.rglob("libtenon.a")).parent


def check_consumer(program, **variables):
    result = run(program, **variables)
    assert result.stdout.split()[1:] == ["14"]
    assert result.stderr == ""  # a missing helper would give a notice


def test_libraries_export_the_public_api_and_no_more(prefix, libraries):
    headers = "".join(path.read_text() for path in (prefix / "include/tenon").glob("*.h"))
    declared = set(re.findall(r"^TN_API [^(;]*?(\w+)\(", headers, re.MULTILINE))
    assert "tn_open" in declared
    assert all(name.startswith("tn_") for name in declared)
    for flag, name in ("--dynamic", "libtenon.so"), ("--extern-only", "libtenon.a"):
        table = run("nm", flag, "--defined-only", libraries / name).stdout
        assert set(re.findall(r"^[0-9a-f]+ \w (\S+)$", table, re.MULTILINE)) == declared
    dynamic = run("readelf", "--dynamic", libraries / "libtenon.so").stdout
    assert "soname: [libtenon.so.0]" in dynamic
    assert "OpenCL" not in dynamic


@pytest.mark.parametrize("compiler", [["cc", "-std=c11"], ["c++", "-x", "c++", "-std=c++11"]], ids=["c", "c++"])
def test_pkg_config(libraries, tmp_path, compiler):
    flags = run("pkg-config", "--cflags", "--libs", "tenon", PKG_CONFIG_PATH=libraries / "pkgconfig").stdout
    warnings = ["-Wall", "-Wextra", "-pedantic", "-Werror"]
    run(*compiler, *warnings, CONSUMER / "main.c", *shlex.split(flags), "-o", tmp_path / "program")
    check_consumer(tmp_path / "program", LD_LIBRARY_PATH=libraries)


def test_find_package(prefix, tmp_path):
    run("cmake", "-S", CONSUMER, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path)
    check_consumer(tmp_path / "from_c")
    check_consumer(tmp_path / "from_cpp")
    shutil.copy(prefix / "libexec/tenon/tenon-helper", tmp_path)
    check_consumer(tmp_path / "from_static")


def test_the_command_trains(prefix, tmp_path):
    if not FASHION.exists():
        pytest.skip("dataset-fashion-mnist is not installed")
    (tmp_path / "link").symlink_to(prefix / "bin/tenon")
    options = ["--net", "10n", "--data", FASHION, "--limit", 4000, "--epochs", 2, "--device", "cpu", "--json"]
    result = run(tmp_path / "link", "train", *options, "--out", "model.safetensors", cwd=tmp_path)
    summary = json.loads(result.stdout.splitlines()[-1])
    assert summary["accuracy"] > 0.65
    assert summary["fallbacks"] == 0
    assert "helper" not in result.stderr


def test_manual_and_completion(prefix):
    manual = gzip.decompress((prefix / "share/man/man1/tenon.1.gz").read_bytes()).decode()
    assert ".SS tenon train" in manual
    assert r"\-\-epochs" in manual
    script = 'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _tenon "$1"; echo "${COMPREPLY[@]}"'
    complete = ["bash", "-c", script, prefix / "share/bash-completion/completions/tenon", prefix / "bin/tenon"]
    assert run(*complete, "doc").stdout.split() == ["doctor"]
    assert run(*complete, "train", "--epo").stdout.split() == ["--epochs"]
