"""Lays the Python package out as a wheel would, from links to the checkout and $TENON_BUILD, and puts it on the path."""

import atexit
import os
import shutil
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TENON_BUILD", ROOT / "build")).resolve()


def stage():
    """Gives the folder that holds the package. Child processes find it too."""
    folder = Path(tempfile.mkdtemp(prefix="tenon-package-"))
    atexit.register(shutil.rmtree, folder)
    package = folder / "tenon"
    shutil.copytree(ROOT / "python/tenon", package)
    links = {"include": ROOT / "include", "lib/libtenon.so": BUILD / "libtenon.so", "bin/tenon": BUILD / "tenon"}
    for name, target in links.items():
        (package / name).parent.mkdir(exist_ok=True)
        (package / name).symlink_to(target)
    sys.path.insert(0, str(folder))
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, (str(folder), os.environ.get("PYTHONPATH"))))
    return folder
