"""Runs the `tenon` command that the package carries."""

import os
import signal
import subprocess
import sys
from pathlib import Path


def main() -> None:
    program = Path(__file__).parent / "bin" / "tenon"
    # The command acts as deepcl_train or deepcl_predict when called by that name.
    called = Path(sys.argv[0]).stem
    arguments = [called if called.startswith("deepcl_") else "tenon", *sys.argv[1:]]
    if sys.platform == "win32":
        sys.exit(subprocess.call(arguments, executable=program.with_suffix(".exe")))
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(program, arguments)


if __name__ == "__main__":
    main()
