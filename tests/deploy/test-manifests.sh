#!/usr/bin/env bash
# Checks the Compose file and the Kubernetes manifests, and puts the dashboard's queries to a real Prometheus.
for tool in docker-compose kustomize prometheus; do
    if ! command -v "$tool" >/dev/null; then
        printf 'skipped: this needs %s, or micromamba to install it\n0 passed, 0 failed, 1 skipped\n' "$tool"
        exit 0
    fi
done
source tests/deploy/common.sh

compose=deploy/compose
docker-compose -f $compose/compose.yaml -f $compose/compose.gpu.yaml config >"$work/compose.yaml"
expect 'driver: nvidia' cat "$work/compose.yaml"
sed -n 's|^ *source: /|/|p' "$work/compose.yaml" | xargs -d '\n' ls >/dev/null
passed 'the Compose files are valid, and the files that they mount exist'

cp -r deploy/kubernetes "$work"
mkdir "$work"/kubernetes/{site,job}
printf 'resources: [../gpu]\ncomponents: [../weights, ../runtime-class]\n' >"$work/kubernetes/site/kustomization.yaml"
printf 'resources: [../sidecar]\ncomponents: [../runtime-class]\n' >"$work/kubernetes/job/kustomization.yaml"
for variant in base gpu site sidecar job; do
    kustomize build "$work/kubernetes/$variant" >"$work/$variant.yaml"
done
kubernetes-validate --strict --quiet "$work"/{base,gpu,site,sidecar,job}.yaml
for kept in 'claimName: matmuld-weights' 'secretName: matmuld-tokens' 'path: /readyz'; do
    expect "$kept" cat "$work/site.yaml"
done
for kept in 'nvidia.com/gpu: 1' 'runtimeClassName: nvidia' 'value: /usr/local/nvidia/lib64'; do
    expect "$kept" cat "$work/site.yaml"
    expect "$kept" cat "$work/job.yaml"
done
passed 'the manifests build, and fit the schemas'

# The daemon ignores a misspelt variable.
grep -rhoE 'MATMULD_[A-Z_]+' deploy --exclude-dir=secrets | sort -u | while read -r name; do
    expect "^  --$(tr A-Z_ a-z- <<<"${name#MATMULD_}") " matmuld --help
done
passed 'every variable is a setting'

address_of() {
    ss --listening --tcp --numeric --processes | grep -F "pid=$1," | grep -oE '127\.0\.0\.1:[0-9]+'
}

export MATMUL_TOKEN=secret
echo "$MATMUL_TOKEN" >"$work/token"
matmuld --listen 127.0.0.1:0 --token-file "$work/token" --devices 0 --cache-dir "$TEST_CACHE_DIR" 2>"$work/daemon.log" &
eventually address_of $!
daemon=$(address_of $!)
sed "s|matmuld:8080|$daemon|; s|/run/secrets|$work|; s|scrape_interval: .*|scrape_interval: 1s|" $compose/prometheus.yml \
    >"$work/prometheus.yml"
prometheus --config.file "$work/prometheus.yml" --storage.tsdb.path "$work/metrics" --web.listen-address 127.0.0.1:0 \
    2>"$work/prometheus.log" &
eventually address_of $!
prometheus=$(address_of $!)

# Rates need work between two scrapes.
dashboard_has_data() {
    matmul --url "http://$daemon" -q "$files/a.npy" "$files/b.npy" -o "$files/c.npy" &&
        python3 -B tests/deploy/query_dashboard.py $compose/grafana/dashboard.json "$prometheus"
}
PATIENCE_S=90 eventually dashboard_has_data
expect "^$(grep -o 'matmuld_[a-z_]*' deploy/kubernetes/gpu/scaling.yaml) " \
    curl -fsS -H "Authorization: Bearer $MATMUL_TOKEN" "$daemon/metrics"
passed "Prometheus scrapes with the token; the dashboard's queries and the autoscaler's metric have data"
