global:
  scrape_interval: 5s

scrape_configs:
  - job_name: matmuld
    authorization:
      credentials_file: /run/secrets/token
    static_configs:
      - targets: ["matmuld:8080"]
