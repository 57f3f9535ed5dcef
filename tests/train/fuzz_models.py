"""Writes seeds for fuzz_models.c into the folder given."""

import shutil
import sys
from pathlib import Path

shutil.copytree(Path(__file__).parent / "files", sys.argv[1], dirs_exist_ok=True)
