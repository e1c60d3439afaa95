#!/usr/bin/env bash
# Checks that the daemon's includes run one way, and that each outside library stays within its own module.
set -euo pipefail
cd "$(dirname "$0")/../server"
status=0

report() {
    [[ -z $2 ]] && return
    printf '%s:\n%s\n' "$1" "$2" >&2
    status=1
}

# may_include MODULE OTHER...
may_include() {
    [[ -d $1 ]] || return 0
    local allowed
    allowed=$(IFS='|' && echo "$*")
    report "server/$1 may include only ${allowed//|/, }" \
        "$(grep -rnE --include='*.[ch]' --include='*.cpp' '^#include "' "$1" | grep -vE "#include \"($allowed)/" || true)"
}

# only_in MODULE HEADER_PREFIX
only_in() {
    report "only server/$1 may include <$2...>" "$(grep -rnE "^#include <$2" . | grep -v "^./$1/" || true)"
}

may_include base
may_include gemm base
may_include opencl gemm base
may_include wire gemm base
may_include engine opencl gemm base
may_include tune opencl gemm base
may_include http wire engine gemm base
only_in http microhttpd
only_in wire cjson
only_in opencl CL/
exit "$status"
