#!/bin/sh
# Usage: test.sh BUILD [CTEST OPTIONS]
# Runs CTest with a kernel cache of its own, lists what the tests skipped, and ends with the count.
set -u
cd "$1" || exit 2
shift
export XDG_CACHE_HOME="${TENON_TEST_CACHE:-$PWD/cache}"
mkdir -p "$XDG_CACHE_HOME"

# Some tests need a locale that writes decimal commas.
if ! locale -a 2>/dev/null | grep -qi '^de_DE.utf-\?8$' && mkdir -p locales; then
    [ -d locales/de_DE.UTF-8 ] || localedef -i de_DE -f UTF-8 locales/de_DE.UTF-8 2>/dev/null
    export LOCPATH="$PWD/locales:/usr/lib/locale"
fi

ctest --output-on-failure --no-tests=error --output-log ctest.log "$@"
status=$?

skips=$(grep -a -E '^(skipped: |SKIPPED )' Testing/Temporary/LastTest.log | sort -u)
[ -z "$skips" ] || printf '\nSkipped:\n%s\n\n' "$skips"
count() { grep -a -c -E "^ *[0-9]+/[0-9]+ +Test +#.*$1" ctest.log; }
passed=$(count ' Passed ')
skipped=$(count '\*Skipped ')
echo "$passed passed, $(($(count '') - passed - skipped)) failed, $skipped skipped"
exit $status
