"""Reports cases as scripts/cases.awk reads them. $TENON_TEST_ONLY names a file of such skips, and runs only those."""

import os
from pathlib import Path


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
