#!/usr/bin/env bash
# Builds both targets of the Dockerfile on the Debian root in the first argument, with buildah, and runs them.
source tests/deploy/common.sh

# Images live in the test's own folder. This isolation and this driver need no engine and little of the kernel.
buildah=(buildah --root "$work/storage" --runroot "$work/run" --storage-driver "${STORAGE_DRIVER:-vfs}")
export BUILDAH_ISOLATION=chroot
# OCI's format has no place for a health check.
export BUILDAH_FORMAT=docker

stop_services() {
    [[ -z ${daemon:-} ]] || stop
    "${buildah[@]}" rm --all >/dev/null
}

build() {
    "${buildah[@]}" build --layers --pull-never --build-arg BASE_IMAGE=localhost/debian --file deploy/Dockerfile \
        --tag "$@" . >"$work/build.log" 2>&1
    root=$("${buildah[@]}" mount "$("${buildah[@]}" from --pull-never "localhost/$1")")
    config=$("${buildah[@]}" inspect --type image "localhost/$1" | jq .Docker.config)
    mapfile -t variables < <(setting '.Env[]')
    # An engine would make these mount points.
    mkdir "$root"/{files,weights}
}

setting() {
    jq --raw-output "$1" <<<"$config"
}

# A volume starts as the image's folder, owner included.
volume() {
    cp -a "$root$2" "$work/$1"
}

# The image's own entry point, user and variables. Buildah has no read-only root, so nspawn runs it: with no
# capabilities, no writable /tmp and no network but loopback.
launch() {
    SYSTEMD_NSPAWN_TMPFS_TMP=0 exec systemd-nspawn --quiet --register=no --keep-unit --machine="matmuld-$$" --pipe \
        --directory="$root" --read-only --private-network --drop-capability=all --no-new-privileges=yes \
        --user="$(setting '.User | split(":")[0]')" "${variables[@]/#/--setenv=}" \
        --bind="$files:/files" --bind="$work/cache:/var/cache/matmuld" "$@" "$(setting '.Entrypoint[0]')" </dev/null
}

start() {
    launch --setenv=MATMULD_TOKEN_FILE=/files/tokens "$@" >"$work/daemon.log" 2>&1 &
    runner=$!
    eventually pgrep --parent "$runner" --exact matmuld
    daemon=$(pgrep --parent "$runner" --exact matmuld)
    eventually inside sh -c "$(setting '.Healthcheck.Test[1]')"
}

inside() {
    nsenter --target "$daemon" --all --setuid 10001 --setgid 10001 env -i "${variables[@]}" MATMUL_TOKEN=secret "$@"
}

stop() {
    kill "$daemon"
    daemon=
    wait "$runner"
}

multiply() {
    inside matmul -q /files/a.npy "$@" -o /files/c.npy
    product check
}

base=$("${buildah[@]}" from scratch)
"${buildah[@]}" add --quiet "$base" "$1" / >/dev/null
"${buildah[@]}" config --env PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin "$base"
"${buildah[@]}" commit --quiet --rm "$base" localhost/debian >/dev/null
build matmuld
passed "the image builds: $("${buildah[@]}" images --format '{{.Size}}' localhost/matmuld:latest)"

volume cache /var/cache/matmuld
launch >"$work/daemon.log" 2>&1 &
eventually grep token_file "$work/daemon.log"
fails wait $!
passed 'it does not start without a choice about tokens'

echo secret >"$files/tokens"
volume data /var/lib/matmuld
start --bind="$work/data:/var/lib/matmuld" --setenv=MATMULD_DATA_DIR=/var/lib/matmuld
expect '^Uid:\s+10001\s' cat "/proc/$daemon/status"
expect 'Read-only file system' fails inside touch /tmp/probe
multiply /files/b.npy
inside matmul -q put w /files/b.npy
stop
passed 'it is healthy, multiplies as non-root on a read-only root, and stops cleanly'

start --bind-ro="$work/data:/weights" --setenv=MATMULD_DATA_DIR=/weights
multiply stored:w
expect '"programs_compiled": ?0\b' inside curl -fsS -H 'Authorization: Bearer secret' localhost:8080/v1/status
expect 'read-only' fails inside matmul put w /files/a.npy
inside matmul -q put scratch /files/b.npy --ttl-s 60
multiply stored:scratch
stop
passed 'a second start compiles nothing, and serves weights from a read-only volume'

build matmuld:intel --target intel
passed "the intel target builds: $("${buildah[@]}" images --format '{{.Size}}' localhost/matmuld:intel)"

start
multiply /files/b.npy --launch device
stop
passed 'it multiplies through a device-side queue'
