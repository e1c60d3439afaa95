#!/usr/bin/env bash
# Writes the C table behind base/embedded.h for the files given.
# A kernel's #include "x.clh" lines are expanded here, each header once, since the driver sees no files.
set -euo pipefail

expand_includes() {
    awk 'function emit(path,    line, name, status) {
            while ((status = getline line < path) > 0) {
                if (line !~ /^#include "/) { print line; continue }
                split(line, name, "\"")
                if (!seen[name[2]]++) emit("kernels/" name[2])
            }
            if (status < 0) { print "cannot read " path > "/dev/stderr"; exit 1 }
        }
        BEGIN { emit(ARGV[1]) }' "$1"
}

contents() {
    if [[ $1 == *.cl ]]; then expand_includes "$1"; else cat "$1"; fi
}

echo '#include "base/embedded.h"'
index=0
for path in "$@"; do
    echo "static const unsigned char file_$((index++))[] = {"
    contents "$path" | od -An -v -tu1 | sed 's/[0-9][0-9]*/&,/g'
    echo '0};'
done
echo 'const struct embedded_file embedded_files[] = {'
index=0
for path in "$@"; do
    echo "{\"$path\", (const char *)file_$index, sizeof file_$index - 1},"
    index=$((index + 1))
done
echo '{0}};'
