# The daemon with Prometheus and Grafana, on loopback. It needs secrets/token: see docs/deployment.md.
name: matmuld

services:
  matmuld:
    image: matmuld
    pull_policy: build
    build:
      context: ../..
      dockerfile: deploy/Dockerfile
    environment:
      MATMULD_TOKEN_FILE: /run/secrets/token
      MATMULD_DATA_DIR: /var/lib/matmuld
    secrets: [token]
    ports: ["127.0.0.1:8080:8080"]
    volumes:
      - cache:/var/cache/matmuld
      - matrices:/var/lib/matmuld
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    # Longer than drain_s.
    stop_grace_period: 40s
    restart: unless-stopped

  prometheus:
    image: docker.io/prom/prometheus:v3.5.0
    secrets: [token]
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - metrics:/prometheus
    restart: unless-stopped

  grafana:
    image: docker.io/grafana/grafana:12.1.0
    environment:
      # Anyone who reaches the port may look, and there is no administrator with a well-known password.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/matmuld.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/datasource.yml:/etc/grafana/provisioning/datasources/prometheus.yml:ro
      - ./grafana/provider.yml:/etc/grafana/provisioning/dashboards/matmuld.yml:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboards/matmuld.json:ro
    depends_on: [prometheus]
    restart: unless-stopped

secrets:
  token:
    file: ./secrets/token

volumes:
  cache:
  matrices:
  metrics:
