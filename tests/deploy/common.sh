# shellcheck shell=bash
# Shared by the deployment tests. Each is a straight script, run from the top of the checkout, that ends at its first failure.
set -Eeuo pipefail

work=$(mktemp -d)
# The operands and results, in a folder that any user of a root or container may write.
files=$work/files
passes=0

# A test that starts something else redefines this.
stop_services() { :; }

finish() {
    local status=$? children
    trap - ERR
    set +e
    ((status == 0)) || tail -n 15 "$work"/*.log 2>/dev/null
    stop_services
    mapfile -t children < <(jobs -p)
    kill "${children[@]}" 2>/dev/null
    wait
    rm -rf --one-file-system "$work"
    echo "$passes passed, $((status != 0)) failed"
    exit "$status"
}
trap finish EXIT
trap 'echo "FAIL $0, at line $LINENO, called from ${BASH_LINENO[*]}" >&2' ERR

passed() {
    echo "ok   $* ($SECONDS s)"
    passes=$((passes + 1))
}

# expect PATTERN COMMAND...: the command succeeds and prints a line that matches.
expect() {
    local output
    output=$("${@:2}" 2>&1) && grep -qE -- "$1" <<<"$output" && return
    echo "Expected '$1' from: ${*:2}"$'\n'"$output" >&2
    return 1
}

fails() {
    if "$@"; then return 1; fi
}

# eventually COMMAND...: tries for PATIENCE_S seconds, or until this test's background processes are all gone.
eventually() {
    local deadline=$((SECONDS + ${PATIENCE_S:-180})) running
    while running=$(jobs -pr) && ! "$@" >"$work/eventually.log" 2>&1; do
        [[ -n $running ]] && ((SECONDS < deadline)) || return 1
        sleep 0.5
    done
}

product() {
    "${NUMPY_PYTHON:-/usr/bin/python3}" -B tests/deploy/product.py "$1" "$files"
}

chmod 755 "$work"
mkdir -m 777 "$files"
product write
