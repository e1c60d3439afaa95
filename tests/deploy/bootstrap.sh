#!/usr/bin/env bash
# Writes a minimal Debian root, as a tar file, from the mirror that this machine's apt uses. SUITE and MIRROR override.
set -euo pipefail
archive=${1:?usage: bootstrap.sh FILE.tar}

# shellcheck source=/dev/null
suite=${SUITE:-$(. /etc/os-release && echo "$VERSION_CODENAME")}
# shellcheck disable=SC2016 # apt expands it
mirror=${MIRROR:-$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)}
: "${mirror:?apt knows no Debian mirror: run apt-get update, or set MIRROR and SUITE}"

root=$(mktemp -d)
trap 'rm -rf --one-file-system "$root"' EXIT
chmod 755 "$root"
# Waiting for the disk after each file doubles the time of every install.
mkdir -p "$root/etc/dpkg/dpkg.cfg.d"
echo force-unsafe-io >"$root/etc/dpkg/dpkg.cfg.d/unsafe-io"
echo "Bootstrapping Debian $suite"
unshare --mount debootstrap --variant=minbase "$suite" "$root" "$mirror" | sed '/^I: /d'
rm "$root"/var/cache/apt/archives/*.deb

# The root reaches packages as this machine does.
apt-config dump --no-empty Acquire::http Acquire::https Acquire::Check-Valid-Until Acquire::Check-Date \
    >"$root/etc/apt/apt.conf.d/90host"
cp /etc/hosts "$root/etc/hosts"
cp /etc/ssl/certs/ca-certificates.crt "$root/etc/host-certificates.crt"
printf '[global]\ncert = /etc/host-certificates.crt\n' >"$root/etc/pip.conf"
tar -C "$root" -cf "$archive.partial" .
mv "$archive.partial" "$archive"
