# A site on one machine. docs/compose-and-systemd.md has the steps.
name: tourwatch

x-container: &container
  build: ..
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # Unlike the default driver, this one rotates the log.
  logging: {driver: local}

services:
  server:
    <<: *container
    command: [serve, --config, /etc/tourwatch/serve.toml]
    environment:
      TOURWATCH_LISTEN: 0.0.0.0:50051
      TOURWATCH_HTTP: 0.0.0.0:8080
      TOURWATCH_PROBES: 127.0.0.1:8081
      TOURWATCH_STATE: /var/lib/tourwatch/state
      TOURWATCH_WRITE_TOKEN: ${TOURWATCH_TOKEN:?set it in .env}
    # Without TLS, the token and the images are unencrypted, so only this machine may connect.
    ports: ["127.0.0.1:50051:50051", "127.0.0.1:8080:8080"]
    volumes: ["state:/var/lib/tourwatch", "./config:/etc/tourwatch:ro"]
    # The memory budget is three quarters of this limit.
    mem_limit: 4g
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8081/readyz')"]
      interval: 10s
      # Without AVX2, the kernels are compiled at each start.
      start_period: 5m
    # The time to store every changed model.
    stop_grace_period: 2m
    restart: unless-stopped

  watch:
    <<: *container
    command: [watch, /etc/tourwatch/watch.toml]
    env_file: .env
    # A mount of the file alone would not follow an editor that replaces it.
    volumes: ["./config:/etc/tourwatch:ro"]
    depends_on:
      server: {condition: service_healthy}
    restart: unless-stopped

  apply:
    <<: *container
    # Not `command`, so that `docker compose run apply --prune` appends to it.
    entrypoint: [image-entrypoint, tourwatch, config, apply, /site, --server, "server:50051"]
    profiles: [apply]
    environment:
      TOURWATCH_TOKEN: ${TOURWATCH_TOKEN}
    volumes: ["./site:/site:ro"]
    depends_on:
      server: {condition: service_healthy}

volumes:
  state:
