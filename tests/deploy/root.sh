# shellcheck shell=bash
# Unpacks the clean Debian root that the test's first argument names, and runs commands in it.
source tests/deploy/common.sh

root=$work/root
nspawn=(systemd-nspawn --quiet --register=no --keep-unit --link-journal=no --resolv-conf=copy-host
    --machine="matmuld-$$" --directory="$root" --bind="$files:/files" --setenv=DEBIAN_FRONTEND=noninteractive)
# A socket, since a root that installs packages shares this machine's ports.
socket=matmuld.sock

in_root() {
    "${nspawn[@]}" --pipe --as-pid2 "$@" </dev/null
}

apt_install() {
    in_root sh -c 'apt-get -qq update && apt-get -qq install --no-install-recommends "$@"' - "$@" >"$work/apt.log" 2>&1
}

# What is committed, with only make and git beside it.
clone_into_root() {
    apt_install make git
    git bundle create --quiet "$files/matmuld.bundle" HEAD
    in_root git -c advice.detachedHead=false clone --quiet /files/matmuld.bundle /src
}

# serve_a_product COMMAND...: it must start a daemon on the socket. The root ends, and the daemon with it, on return.
serve_a_product() {
    "${nspawn[@]}" --pipe --as-pid2 --kill-signal=SIGKILL "$@" </dev/null >"$work/daemon.log" 2>&1 &
    eventually curl -fsS --unix-socket "$files/$socket" localhost/readyz
    curl -fsS --unix-socket "$files/$socket" localhost/v1/matmul -F "a=@$files/a.npy" -F "b=@$files/b.npy" -o "$files/c.npy"
    product check
    kill $!
    wait $! || true
}

mkdir "$root"
tar -C "$root" -xf "$1"
