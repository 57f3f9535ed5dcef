#!/bin/sh
# Usage: wheel_proof.sh WHEEL
# Installs the wheel in a new Debian root that has only Python, and reads every kind of file there. Then adds PoCL, and
# trains on it. Needs root, and debootstrap.
set -eu
wheel=$(realpath "$1")
cd "$(dirname "$0")/.."
root=$PWD/build-wheel/root

# PoCL learns the cores and the memory from /sys. The mounts end with the command.
inside() {
    # shellcheck disable=SC2016
    unshare --mount sh -c 'mount -t proc proc "$0/proc" && mount -t sysfs -o ro sysfs "$0/sys" &&
        exec env -i HOME=/root PATH=/env/bin:/usr/sbin:/usr/bin chroot "$0" "$@"' "$root" "$@"
}

rm -rf "$root"
# shellcheck disable=SC2016
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | head -n 1)
debootstrap --variant=minbase --include=python3-venv bookworm "$root" "$mirror" >/dev/null

# Pillow writes the samples out here, since it would bring image libraries of its own.
echo "numpy pillow" | tr ' ' '\n' >build-wheel/samples.txt
scripts/venv.sh build-wheel/samples build-wheel/samples.txt
build-wheel/samples/bin/python tests/packaging/wheel_proof.py write "$root/samples"
build-wheel/samples/bin/pip download --quiet --only-binary :all: --python-version 3.11 --dest "$root/wheels" "$wheel"
cp tests/packaging/wheel_proof.py "$root"

if find "$root/usr" | grep -E '/bin/(.*-)?(cc|gcc|clang|ld)$|/lib(cjson|icu|zip|exif|jpeg|png|webp|tiff|gif|lmdb)[^/]*\.so'; then
    echo "The root is not bare" >&2 && exit 1
fi
inside python3 -m venv /env
inside pip install --quiet --no-index --find-links /wheels tenon-cl
inside python /wheel_proof.py host /samples

inside apt-get -qq update
inside env DEBIAN_FRONTEND=noninteractive apt-get -qq install --yes --no-install-recommends \
    ocl-icd-libopencl1 pocl-opencl-icd >/dev/null
inside python /wheel_proof.py cpu /samples
inside tenon train --strict --device cpu --net 2n --data /samples/pictures --epochs 5
