#!/bin/sh
# Usage: wheel.sh
# Builds dist/tenon_cl-*-manylinux_2_28_x86_64.whl, which carries its libraries. Needs Debian or Ubuntu on x86-64, and
# micromamba: conda-forge's compiler and libraries ask for an older C library than the system's do.
set -eu
cd "$(dirname "$0")/.."
work=$PWD/build-wheel
prefix=$work/conda
scripts/packages.sh build

# Later builds of ICU and LERC need a newer libstdc++ than manylinux_2_28 promises.
libraries="zlib icu=70 libzip openssl libexif libjpeg-turbo libpng libwebp-base libtiff lerc=4.0.0=*_0 giflib lmdb"
set -f
# shellcheck disable=SC2086
[ -e "$work/installed" ] || micromamba create --quiet --yes --prefix "$prefix" --override-channels \
    --channel conda-forge gcc_linux-64 sysroot_linux-64=2.28 patchelf $libraries
set +f
touch "$work/installed"
echo "auditwheel build" | tr ' ' '\n' >"$work/tools.txt"
scripts/venv.sh "$work/venv" "$work/tools.txt"

# These come from the system: two sets of headers, and cJSON, which needs nothing recent of the C library.
multiarch=$(cc -print-multiarch)
cp -r /usr/include/cjson /usr/include/stb "/usr/include/$multiarch/curl" "$prefix/include"
cp -P "/usr/lib/$multiarch"/libcjson.so* "$prefix/lib"

rm -rf "$work/plain" "$work/source"
"$work/venv/bin/python" -m build --sdist --outdir "$work/plain" .
mkdir "$work/source"
tar -xzf "$work"/plain/*.tar.gz -C "$work/source" --strip-components 1

# The libraries' licences travel with them.
licenses=$work/source/python/tenon/licenses
mkdir "$licenses"
for name in icu libzip openssl bzip2 libexif libjpeg-turbo libpng libwebp-base libtiff lerc libdeflate liblzma zstd giflib lmdb; do
    folder=$(sed -n 's/.*"extracted_package_dir": "\(.*\)".*/\1/p' "$prefix/conda-meta/$name"-[0-9]*.json)
    cp -r "$folder/info/licenses" "$licenses/$name"
done
cp /usr/share/doc/libcjson-dev/copyright "$licenses/cjson"
cp /usr/share/doc/libstb-dev/copyright "$licenses/stb"

# auditwheel finds the libraries by the search path that the linker leaves.
CC=$prefix/bin/x86_64-conda-linux-gnu-cc LDFLAGS="-Wl,-rpath,$prefix/lib" CMAKE_ARGS="-DCMAKE_PREFIX_PATH=$prefix" \
    "$work/venv/bin/python" -m build --wheel --outdir "$work/plain" "$work/source"
PATH=$prefix/bin:$PATH "$work/venv/bin/auditwheel" repair --plat manylinux_2_28_x86_64 --only-plat --wheel-dir dist \
    "$work"/plain/*.whl
