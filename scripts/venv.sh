#!/bin/sh
# Usage: venv.sh FOLDER REQUIREMENTS...
# Makes a Python environment with these requirements, unless it has them already.
set -eu
folder=$1
shift
if cat "$@" | cmp -s - "$folder/requirements.txt" && "$folder/bin/python" -c ''; then
    exit 0
fi
echo "Installing into $folder: $(cat "$@" | grep -v '^#' | tr '\n' ' ')"
python3 -m venv "$folder"
cat "$@" >"$folder/wanted.txt"
"$folder/bin/python" -m pip install --quiet --no-compile --disable-pip-version-check -r "$folder/wanted.txt"
mv "$folder/wanted.txt" "$folder/requirements.txt"
