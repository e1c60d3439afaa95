#!/usr/bin/env bash
# Usage: check-circles.sh FOLDER OBJECT...
# Fails if files depend on each other in a circle, by includes or by calls. X.c and X.h count as one file.
# Using another file's variable counts as a call. Naming its row of a table, such as a recipe, does not.
# The objects are those of one program, built in FOLDER with -MMD.
set -euo pipefail
folder=$1
shift

# Each prints lines of "USER USED".
includes() {
    awk '{ for (i = 1; i <= NF; i++) if ($i ~ /\.h$/) print FILENAME, $i }' "${@/%.o/.d}"
}
calls() {
    nm --print-file-name --portability --extern-only "$@" | tr -d : |
        awk '$3 == "U" { uses[$1, $2]; next } $3 ~ /[TB]/ { definer[$2] = $1 }
            END { for (use in uses) { split(use, pair, SUBSEP); if (pair[2] in definer) print pair[1], definer[pair[2]] } }'
}

{ includes "$@" && calls "$@"; } | sed -E "s|$folder/||g; s/\.[odh]\b//g" | sort -u | tsort >/dev/null
