# Build from the top of the repository:
#   docker build -f deploy/Dockerfile -t matmuld .                      PoCL, and NVIDIA GPUs if there are any
#   docker build -f deploy/Dockerfile -t matmuld:intel --target intel .  the same with Intel's CPU runtime
ARG BASE_IMAGE=docker.io/library/debian:bookworm-slim

FROM ${BASE_IMAGE} AS build
WORKDIR /src
# The tools come before the sources, so that an edit keeps their layer.
COPY scripts/install-packages.sh scripts/
COPY mk/deps.mk mk/
RUN scripts/install-packages.sh make debhelper && make -f mk/deps.mk deps
COPY . .
RUN make --silent deb

FROM ${BASE_IMAGE} AS runtime
COPY --from=build /src/build/matmuld_*.deb /tmp/
# The loader passes over nvidia.icd until the container toolkit mounts the library that it names.
RUN useradd --uid 10001 --user-group --home-dir /var/cache/matmuld --shell /usr/sbin/nologin matmuld \
    && apt-get -qq update \
    && DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends \
        /tmp/matmuld_*.deb systemd-standalone-sysusers curl >/dev/null \
    && apt-get clean \
    && rm -rf /var/lib/apt/lists/* /tmp/matmuld_*.deb \
    && echo libnvidia-opencl.so.1 >/etc/OpenCL/vendors/nvidia.icd \
    && install -d -m 0750 -o matmuld -g matmuld /var/cache/matmuld /var/lib/matmuld
ENV MATMULD_LISTEN=0.0.0.0:8080 \
    MATMULD_CACHE_DIR=/var/cache/matmuld \
    HOME=/var/cache/matmuld \
    TMPDIR=/var/cache/matmuld \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
VOLUME /var/cache/matmuld
EXPOSE 8080
HEALTHCHECK --interval=10s --timeout=5s --start-period=120s \
    CMD curl -fsSk --noproxy '*' "http${MATMULD_TLS_CERT:+s}://localhost:${MATMULD_LISTEN##*:}/readyz"
ENTRYPOINT ["matmuld"]

FROM ${BASE_IMAGE} AS intel-download
WORKDIR /src
COPY scripts/install-packages.sh scripts/install-python-tools.sh scripts/
COPY mk/deps.mk mk/
RUN scripts/install-packages.sh make \
    && make -f mk/deps.mk INTEL_DIR=/opt/intel /opt/intel/lib/libintelocl.so \
    && mkdir -p /etc/OpenCL/vendors \
    && echo /opt/intel/lib/libintelocl.so >/etc/OpenCL/vendors/intel.icd

FROM runtime AS intel
COPY --from=intel-download /opt/intel /opt/intel
COPY --from=intel-download /etc/OpenCL/vendors/intel.icd /etc/OpenCL/vendors/

# Last, which makes it the default target.
FROM runtime AS default
