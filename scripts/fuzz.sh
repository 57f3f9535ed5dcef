#!/bin/sh
# Usage: [PYTHON=...] fuzz.sh SECONDS [NAME...]
# Runs each tests/AREA/fuzz_NAME.c (or those named) under libFuzzer and the sanitizers, one on each core. The
# fuzz_NAME.py beside it writes its seeds. If it writes folders, each is a target of its own, NAME/PART, which the
# program learns from $TENON_FUZZ_PART. Corpora and findings stay in build-fuzz/fuzz.
set -eu
cd "$(dirname "$0")/.."
export seconds="$1"
shift

# An allocation that is too large fails, as it would on a small machine, and must be handled.
export ASAN_OPTIONS=allocator_may_return_null=1:max_allocation_size_mb=256 UBSAN_OPTIONS=print_stacktrace=1
# Most targets write each input to a file.
[ ! -w /dev/shm ] || export TMPDIR="${TMPDIR:-/dev/shm}"

CC=clang cmake -B build-fuzz -DTENON_SANITIZE=fuzzer-no-link,address,undefined >/dev/null
cmake --build build-fuzz --target fuzzers
targets=
for source in tests/*/fuzz_*.py; do
    name=$(basename "$source" .py | cut -d _ -f 2-)
    corpus=build-fuzz/fuzz/corpus/$name
    mkdir -p "$corpus"
    "${PYTHON:-python3}" -B "$source" "$corpus"
    parts=$(find "$corpus" -mindepth 1 -type d -printf "$name/%f\n" | sort)
    for target in ${parts:-$name}; do
        case " $* " in "  " | *" $name "* | *" $target "*) targets="$targets $target" ;; esac
    done
done
[ -n "$targets" ] || { echo "No such target: $*" >&2 && exit 2; }

cd build-fuzz/fuzz
# shellcheck disable=SC2016
echo "$targets" | xargs -n 1 -P "$(getconf _NPROCESSORS_ONLN)" sh -c '
    stem=$(echo "$0" | tr / -)
    TENON_FUZZ_PART=${0#*/} "./fuzz_${0%/*}" "corpus/$0" -max_total_time="$seconds" -timeout=60 \
        -artifact_prefix="$stem-" 2>"$stem.log" || { grep -av "^#" "$stem.log" | tail -n 60 && exit 1; }
    echo "$0: $(tail -n 1 "$stem.log")"'
