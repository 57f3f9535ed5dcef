#!/bin/sh
# Usage: test.sh BUILD [CTEST OPTIONS]
# Runs CTest with a kernel cache of its own, names the cases that were skipped, and ends with the count of cases.
set -u
scripts=$(cd "$(dirname "$0")" && pwd)
cd "$1" || exit 2
shift
export XDG_CACHE_HOME="${TENON_TEST_CACHE:-$PWD/cache}"
mkdir -p "$XDG_CACHE_HOME"

# Some tests need a locale that writes decimal commas.
if ! locale -a 2>/dev/null | grep -qi '^de_DE.utf-\?8$' && mkdir -p locales; then
    [ -d locales/de_DE.UTF-8 ] || localedef -i de_DE -f UTF-8 locales/de_DE.UTF-8 2>/dev/null
    export LOCPATH="$PWD/locales:/usr/lib/locale"
fi

ctest --output-on-failure --no-tests=error "$@"
status=$?

echo
awk -f "$scripts/cases.awk" Testing/Temporary/LastTest.log | tee cases.log
exit $status
