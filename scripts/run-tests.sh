#!/usr/bin/env bash
# Runs cmocka programs, TEST_JOBS (2) at a time, shows the output of those that fail, and prints the totals.
set -uo pipefail
logs=$(mktemp -d)
trap 'rm -rf "$logs"' EXIT

count() {
    grep -cE "^\[ +$1 +\]" "$2"
}

# run PROGRAM LOG: leaves "passed failed skipped" in LOG.count
run() {
    local began=$SECONDS status passed failed skipped
    timeout --foreground "${TEST_TIMEOUT_S:-900}" "$1" >"$2" 2>&1
    status=$?
    passed=$(count OK "$2")
    skipped=$(sed -nE 's/^\[ +SKIPPED +\] (.*: )?([0-9]+) test\(s\), listed.*/\2/p' "$2" | awk '{sum += $1} END {print sum + 0}')
    failed=$(($(count RUN "$2") - passed - skipped))
    # A leak report, or a daemon that stops badly, comes after the last test.
    ((status != 0 && failed == 0)) && failed=1
    echo "$passed $failed $skipped" >"$2.count"
    ((failed > 0)) && grep -vE '^\[ +(OK|PASSED) +\]' "$2"
    printf '%-4s %s (%d s)\n' "$( ((failed > 0)) && echo FAIL || echo ok)" "$1" $((SECONDS - began))
    sed -nE '/listed below/!s/^\[ +SKIPPED +\] ([a-z].*)/     skipped: \1/p' "$2" | sort -u
}

started=0
for program in "$@"; do
    ((started++ >= ${TEST_JOBS:-2})) && wait -n
    run "$program" "$logs/$started" &
done
wait
awk '{passed += $1; failed += $2; skipped += $3}
    END {printf "%d passed, %d failed, %d skipped\n", passed, failed, skipped; exit failed > 0}' "$logs"/*.count
