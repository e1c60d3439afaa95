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

# may_include MODULE OTHER... A .clh file is not the daemon's: it has the constants that it shares with a kernel.
may_include() {
    [[ -d $1 ]] || return 0
    local allowed
    allowed=$(IFS='|' && echo "$*")
    report "server/$1 may include only ${allowed//|/, }" \
        "$(grep -rnE --include='*.[ch]' --include='*.cpp' '^#include "' "$1" | grep -vE "#include \"(($allowed)/|.*\.clh)" || true)"
}

# only_in MODULE HEADER_PREFIX
only_in() {
    report "only server/$1 may include <$2...>" "$(grep -rnE "^#include <($2)" . | grep -v "^./$1/" || true)"
}

# Each folder may use those before it. The three at the top use only what they name.
order=(base array graph launch check recipes plan ops request memory store opencl device engine)
for ((i = 0; i < ${#order[@]}; i++)); do
    may_include "${order[@]:i:1}" "${order[@]:0:i}"
done
wire=(wire/{text,formats,reply,request,inference,body})
for ((i = 0; i < ${#wire[@]}; i++)); do
    may_include "${wire[i]}" base array graph ops request "${wire[@]:0:i}"
done
may_include http base array graph launch ops request memory store engine wire
may_include tune base array graph launch recipes plan check ops opencl device
report "server/http/net may not include the routes" "$(grep -rn '^#include "http/routes/' http/net || true)"
only_in http 'microhttpd|gnutls'
only_in wire cjson
only_in wire/formats 'csv|zip|zlib'
only_in opencl CL/
exit "$status"
