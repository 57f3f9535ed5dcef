#!/bin/sh
# Usage: [PYTHON=...] fuzz.sh SECONDS [NAME...]
# Runs each tests/AREA/fuzz_NAME.c (or those named) under libFuzzer and the sanitizers. A fuzz_NAME.py beside it writes
# its seeds. Corpora and findings stay in build-fuzz/fuzz.
set -eu
cd "$(dirname "$0")/.."
seconds=$1
shift

# An allocation that is too large fails, as it would on a small machine, and must be handled.
export ASAN_OPTIONS=allocator_may_return_null=1:max_allocation_size_mb=256 UBSAN_OPTIONS=print_stacktrace=1
CC=clang cmake -B build-fuzz -DTENON_SANITIZE=fuzzer-no-link,address,undefined >/dev/null
for source in tests/*/fuzz_*.c; do
    target=$(basename "$source" .c)
    case " $* " in "  " | *" ${target#fuzz_} "*) ;; *) continue ;; esac
    cmake --build build-fuzz --target "$target"
    corpus=build-fuzz/fuzz/$target-corpus
    mkdir -p "$corpus"
    [ ! -f "${source%.c}.py" ] || "${PYTHON:-python3}" -B "${source%.c}.py" "$corpus"
    "build-fuzz/fuzz/$target" "$corpus" \
        -max_total_time="$seconds" -timeout=60 -artifact_prefix="build-fuzz/fuzz/$target-" 2>"$corpus.log" ||
        { grep -av '^#' "$corpus.log" | tail -n 60 && exit 1; }
    echo "$target: $(tail -n 1 "$corpus.log")"
done
