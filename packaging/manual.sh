#!/bin/sh
# Usage: manual.sh TENON OUTPUT
# Writes the man page, from the command's own help.
set -eu
tenon=$1

as_typed() {
    echo .nf
    sed -e 's/\\/\\e/g' -e 's/-/\\-/g' -e 's/^/\\\&/'
    echo .fi
}

{
    cat <<EOF
.TH TENON 1 "" "$("$tenon" --version)"
.SH NAME
tenon \\- train and run neural nets on any OpenCL device
.SH SYNOPSIS
.B tenon
.I COMMAND
.RI [ options ]
.SH COMMANDS
EOF
    for command in $("$tenon" help | sed -n '/^Commands:/,/^$/s/^  \([a-z][^ ]*\) .*/\1/p' | grep -vx help); do
        echo ".SS tenon $command"
        "$tenon" "$command" --help | as_typed
    done
    cat <<'EOF'
.SH ENVIRONMENT
.TP
.B XDG_CACHE_HOME
Compiled kernels are kept in its folder tenon; by default in ~/.cache/tenon.
.TP
.B TENON_CACHE_MB
The size limit of the kernel cache: 1024 by default; 0 turns it off.
.TP
.B TENON_STRICT
1 turns every fallback into an error.
.TP
.B TENON_DUMP_DIR
A folder that receives kernel sources and build logs.
.TP
.B TENON_DRIVER_SECONDS
The processor time that one build may take: 60 by default.
.SH EXIT STATUS
0 when done, 1 after a failure, 2 after wrong usage.
EOF
} >"$2"
