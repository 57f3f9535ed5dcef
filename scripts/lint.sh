#!/bin/sh
# Usage: lint.sh BUILD PYTHON
# Checks the format and the layering, and lints all C and Python. BUILD is configured with the tests; PYTHON has ruff and mypy.
set -u
status=0
check() { "$@" || status=1; }
sources() { git ls-files -z -- "$@"; }

tidy() {
    sources '*.c' ':!*_windows.c' | xargs -0 -n 8 -P "$(getconf _NPROCESSORS_ONLN)" clang-tidy -p "$1" --quiet 2>"$1/tidy.log"
}
format() { sources '*.c' '*.h' | xargs -0 clang-format --dry-run --Werror; }

check format
check "$2" scripts/include_cycles.py
check tidy "$1"
check "$2" -m ruff check --quiet .
check "$2" -m ruff format --quiet --check .
check "$2" -m mypy
exit $status
