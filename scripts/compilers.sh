#!/bin/sh
# Usage: compilers.sh [amd|intel|nvidia|pocl]...
# Installs the GPU makers' compilers, and the newest PoCL, into $TENON_COMPILERS, for bench/compilers.py and CI. None
# of it touches the system. Needs Debian on x86-64, micromamba, and clang-19 from `packages.sh ci`.
set -eu
root=${TENON_COMPILERS:-${XDG_CACHE_HOME:-$HOME/.cache}/tenon-ci/compilers}

conda() { micromamba create --quiet --yes --prefix "$folder" --override-channels --channel conda-forge "$@"; }

# The device library must come from an LLVM no newer than clang's.
install_amd() { conda --no-deps rocm-device-libs=6.4.3; }

install_pocl() { conda pocl-cpu; }

# CUDA 13 has dropped Pascal, and CUDA 12 refuses the local memory that Hopper's kernels declare.
install_nvidia() {
    python3 -m venv "$folder/venv"
    "$folder/venv/bin/pip" install --quiet --disable-pip-version-check --target "$folder" \
        --no-deps 'nvidia-cuda-nvcc-cu12==12.9.*' 'nvidia-cuda-nvcc==13.*' 'nvidia-cuda-nvdisasm==13.*'
    rm -r "$folder/venv"
    # Only unpacked, as it conflicts with the older libclc that Mesa's driver needs.
    (cd "$folder" && apt-get -qq -o APT::Sandbox::User="$(id -un)" download libclc-19 && dpkg -x libclc-19_*.deb . && rm libclc-19_*.deb)
}

# Only Debian unstable's ocloc knows Arc B. It is unpacked with its own C library, by an apt with its own state.
install_intel() {
    state=$folder/apt
    mkdir -p "$state/lists/partial" "$state/archives/partial" "$state/parts"
    : >"$state/status"
    # shellcheck disable=SC2016
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | head -n 1)
    [ -n "$mirror" ] || { echo "apt has no Debian source; run apt-get update" >&2 && exit 1; }
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror unstable main" >"$state/sources.list"
    set -- -qq -o Dir::Etc::SourceList="$state/sources.list" -o Dir::Etc::SourceParts="$state/parts" \
        -o Dir::State::Lists="$state/lists" -o Dir::State::status="$state/status" -o Dir::Cache="$state" \
        -o APT::Sandbox::User="$(id -un)" -o Debug::NoLocking=1
    apt-get "$@" update
    apt-get "$@" install --yes --download-only --no-install-recommends intel-ocloc libigc2 libigdfcl2 libigc2-tools
    for package in "$state"/archives/*.deb; do dpkg -x "$package" "$folder"; done
    rm -r "$state"
    libraries=$folder/usr/lib/x86_64-linux-gnu
    printf '#!/bin/sh\nexec "%s" --library-path "%s" "%s" "$@"\n' "$libraries/ld-linux-x86-64.so.2" "$libraries" \
        "$(find "$folder/usr/bin" -type f -name 'ocloc*')" >"$folder/ocloc"
    chmod +x "$folder/ocloc"
}

[ $# != 0 ] || set -- amd intel nvidia
for name; do
    case $name in amd | intel | nvidia | pocl) ;; *) echo "usage: $0 [amd|intel|nvidia|pocl]..." >&2 && exit 2 ;; esac
    folder=$root/$name
    [ ! -e "$folder/installed" ] || continue
    echo "Installing into $folder"
    rm -rf "$folder"
    mkdir -p "$root"
    "install_$name"
    touch "$folder/installed"
done
