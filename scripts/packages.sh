#!/bin/sh
# Usage: packages.sh build|run|test|ci
# Installs what that job lacks on Debian and Ubuntu, after naming it. Elsewhere, or with TENON_NO_INSTALL=1, lists it.
set -eu

required="build-essential cmake zlib1g-dev libcjson-dev libicu-dev libzip-dev libssl-dev libexif-dev"
optional="pkg-config libjpeg-dev libpng-dev libwebp-dev libtiff-dev libgif-dev libstb-dev libcurl4-openssl-dev liblmdb-dev libopenmpi-dev"
run="ocl-icd-libopencl1 pocl-opencl-icd libgd3 dataset-fashion-mnist"
test="libcmocka-dev libonnx-testdata opencl-c-headers python3-venv openmpi-bin locales file git"
ci="ninja-build clang libclang-rt-dev clang-format clang-tidy clang-19 oclgrind mesa-opencl-icd gcc-mingw-w64-x86-64-win32 libz-mingw-w64-dev wine chromium iproute2"

case "${1:-}" in
build) wanted="$required $optional" ;;
run) wanted="$required $optional $run" ;;
test) wanted="$required $optional $run $test" ;;
ci) wanted="$required $optional $run $test $ci" ;;
*) echo "usage: $0 build|run|test|ci" >&2 && exit 2 ;;
esac

if ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
    echo "This needs your system's equivalents of these Debian packages: $wanted"
    exit 0
fi

missing_of() {
    for package in $1; do
        dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed || printf ' %s' "$package"
    done
}

missing=$(missing_of "$wanted")
[ -n "$missing" ] || exit 0
# A plain build that can go ahead doesn't ask for a password.
if [ "$1" = build ] && [ -z "$(missing_of "$required")" ] && [ "$(id -u)" != 0 ]; then
    echo "Optional packages that are not installed:$missing"
    exit 0
fi

as_root=
[ "$(id -u)" = 0 ] || as_root=sudo
if [ -n "${TENON_NO_INSTALL:-}" ] || { [ -n "$as_root" ] && ! command -v sudo >/dev/null; }; then
    echo "Missing packages. As root, run: apt-get install$missing"
    exit 0
fi

echo "Installing:$missing"
apt="$as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300"
$apt update || echo "The package lists could not be updated; trying those at hand."
# shellcheck disable=SC2086
$apt install -y --no-install-recommends $missing || echo "Could not install:$missing. Going on without."
