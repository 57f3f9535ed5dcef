"""The package under test is staged from the checkout. PyTorch has one ocl device in a process, so each file picks it."""

import importlib
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))
importlib.import_module("staged").stage()
