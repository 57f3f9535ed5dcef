"""Reports cases as scripts/cases.awk reads them. $TENON_TEST_ONLY names a file of such skips, and runs only those."""

import os
import shutil
from pathlib import Path

import pytest


@pytest.fixture
def mpirun():
    """The start of a command line that needs only the number of ranks, all on this machine."""
    plugin = Path(os.environ.get("TENON_BUILD", "build"), "libexec/tenon/tenon-mpi.so")
    if not shutil.which("ompi_info") or not plugin.exists():
        pytest.skip("needs Open MPI")
    local = "--mca pml ob1 --mca btl self,vader --mca oob_tcp_if_include lo"
    return f"mpirun --allow-run-as-root --oversubscribe --bind-to none {local} -n".split()


def pytest_collection_modifyitems(items):
    if path := os.environ.get("TENON_TEST_ONLY"):
        skips = Path(path).read_text()
        items[:] = [
            item
            for item in items
            if any(f"skipped: {name}: " in skips for name in (item.nodeid, item.nodeid.partition("::")[0]))
        ]


def pytest_terminal_summary(terminalreporter):
    reports = terminalreporter.stats
    for report in reports.get("skipped", []):
        reason = " ".join(report.longrepr[2].removeprefix("Skipped: ").removeprefix("unittest.case.SkipTest: ").split())
        terminalreporter.line(f"skipped: {report.nodeid}: {reason}")
    failed = {report.nodeid for outcome in ("failed", "error") for report in reports.get(outcome, [])}
    passed = {report.nodeid for report in reports.get("passed", [])} - failed
    terminalreporter.line(f"cases: {len(passed)} passed, {len(failed)} failed")
