#!/usr/bin/env bash
# Usage: install-python-tools.sh VENV [REQUIREMENT...]
# Makes the environment if need be, and adds the requirements that it has not been given before.
set -euo pipefail
venv=$1
shift
mkdir -p "$venv"
# pip takes no lock of its own.
exec 9<"$venv"
flock 9

if [[ ! -x $venv/bin/pip ]]; then
    "$(dirname "$0")/install-packages.sh" python3-venv
    python3 -m venv "$venv"
fi
touch "$venv/tools"
missing=()
for requirement in "$@"; do
    grep -qwF -- "$requirement" "$venv/tools" || missing+=("$requirement")
done
((${#missing[@]})) || exit 0

echo "Installing into $venv: ${missing[*]}"
"$venv/bin/pip" install --quiet --disable-pip-version-check "${missing[@]}"
printf '%s\n' "${missing[@]}" >>"$venv/tools"
