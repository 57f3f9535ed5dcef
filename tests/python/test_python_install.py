"""pip installs the source distribution's wheel and a git URL, each into a new environment outside the checkout."""

import json
import os
import subprocess
import sys
import venv

import pytest

from staged import ROOT

ENVIRONMENT = {key: value for key, value in os.environ.items() if key not in ("PYTHONPATH", "TENON_BUILD")}
# Only the wheel is optimised, which halves the time of the other build.
UNOPTIMISED = {"SKBUILD_CMAKE_BUILD_TYPE": "None"}
TRAINING = """
import importlib.metadata, pathlib, pkgutil, sys, tenon
modules = [module.name for module in pkgutil.walk_packages(tenon.__path__, "tenon.")]
assert {"tenon.compat.PyDeepCL", "tenon.torch"} <= set(modules)
assert pathlib.Path(tenon.__file__).with_name("torch").joinpath("_lowering/table.py").exists()
for name in set(modules) - {"tenon.torch"}:  # PyTorch is an extra
    importlib.import_module(name)
assert importlib.metadata.version("tenon-cl") == tenon.__version__
model = tenon.Model("10n")
model.fit(sys.argv[1], epochs=1, limit=12800, progress=False)
libraries = {line.split()[-1] for line in open("/proc/self/maps") if "libtenon" in line}
assert libraries == {str(pathlib.Path(tenon.__file__).resolve().parent / "lib/libtenon.so")}, libraries
assert tenon.__file__.startswith(sys.prefix) and tenon.default_context().count("fallbacks") == 0
print(model.evaluate(sys.argv[1]).accuracy)
"""


def run(*command, cwd, **environment):
    done = subprocess.run(command, cwd=cwd, env=ENVIRONMENT | environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def pip(*arguments, cwd, **environment):
    return run(sys.executable, "-m", "pip", "--disable-pip-version-check", *arguments, cwd=cwd, **environment)


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    try:
        pip("download", "--retries=0", "--no-deps", "scikit-build-core", cwd=folder)
    except AssertionError:
        pytest.skip("pip can't reach a package index")
    return folder


def wheel(work):
    """Installing the source distribution would build this same wheel."""
    run(sys.executable, "-m", "build", "--sdist", "--outdir", work, ROOT, cwd=work)
    pip("wheel", "--no-deps", "--no-cache-dir", next(work.glob("tenon_cl-*.tar.gz")), cwd=work)
    return next(work.glob("tenon_cl-*-py3-none-*.whl"))


def git_url(_work):
    if not (ROOT / ".git").exists():
        pytest.skip("the source is not a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_install_and_train(source, work, tmp_path, fashion, device):
    venv.create(tmp_path / "env", symlinks=True)
    programs = tmp_path / "env/bin"
    pip("--python", programs / "python", "install", "--no-compile", source(work), cwd=tmp_path, **UNOPTIMISED)

    from_python = run(programs / "python", "-c", TRAINING, fashion, cwd=tmp_path, TENON_DEVICE=device)
    assert float(from_python.stdout) > 0.75
    options = ["--net", "10n", "--data", fashion, "--epochs", "1", "--limit", "12800", "--device", device, "--json"]
    from_command = run(programs / "tenon", "train", *options, cwd=tmp_path)
    summary = json.loads(from_command.stdout.splitlines()[-1])
    assert summary["accuracy"] > 0.75
    assert summary["fallbacks"] == 0
    assert "helper" not in from_python.stderr + from_command.stderr
