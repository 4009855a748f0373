image:
  # Required: build the Dockerfile and push it to a registry of yours.
  repository: ""
  # By default the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# More than one needs `postgres.existingSecret`, and puts HAProxy in front of them.
replicas: 1

# Options of `tourwatch serve`. Those for addresses, state, tokens and TLS follow from the values below.
config:
  # About one for each core that a pod gets; each has its own process. The server's own default would count the node's.
  workers: 2

# The memory budget is three quarters of the limit. A limit on CPU would only add latency.
resources:
  requests: {cpu: "2", memory: 4Gi}
  limits: {memory: 4Gi}

# Further volumes for the servers, and their mounts, in Kubernetes' own format.
extraVolumes: []
extraVolumeMounts: []

# The time to store every changed model before a pod is killed.
terminationGracePeriodSeconds: 120

# The volume for SQLite, unless there is PostgreSQL. Uninstalling keeps it.
persistence:
  size: 20Gi
  storageClass: ""
  existingClaim: ""

postgres:
  # A Secret that holds a postgresql:// URL under `key`.
  existingSecret: ""
  key: url

auth:
  tokens: true
  # A Secret with the keys write-token and read-token. By default one is generated, and upgrades keep it.
  existingSecret: ""
  # With neither tokens nor mutual TLS, anyone who reaches the Service sees the images.
  allowUnauthenticated: false

tls:
  # A Secret with the keys tls.crt, tls.key and ca.crt. It switches TLS on.
  existingSecret: ""
  # A name in the certificate, which the chart's own pods verify. By default SERVICE.NAMESPACE.svc.
  serverName: ""
  # Callers need a certificate from ca.crt. The chart's own pods present tls.crt.
  mutual: false

service:
  type: ClusterIP
  grpcPort: 50051
  httpPort: 8080
  annotations: {}

networkPolicy:
  enabled: true
  # The NetworkPolicy peers that may call, Prometheus among them. Empty means any.
  allowFrom: []

podAnnotations: {}
nodeSelector: {}
tolerations: []
# For the servers. Replicas are spread over nodes without it.
affinity: {}

proxy:
  replicas: 2
  # Any image with HAProxy 2.6 or newer and a shell.
  image: haproxy:2.6
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 1Gi}

# Setting `image` or `volume` runs `tourwatch config apply` after each install and upgrade.
site:
  # An image that is built FROM tourwatch's, and contains the site directory.
  image: ""
  # Or a volume source, such as {configMap: {name: my-site}}, which is mounted at /site.
  volume: {}
  directory: /site
  # Also deletes the cameras, presets and keys that the files omit.
  prune: false
  resources:
    requests: {cpu: 250m, memory: 512Mi}
    limits: {memory: 2Gi}

# `tourwatch watch`, which connects cameras to the server.
watch:
  enabled: false
  # Its file, without the server table. Give a password as {env: KEY}.
  config: {}
  # Secrets whose keys become its environment.
  secrets: []
  # For the files that `config` names, such as a camera's certificate authority.
  extraVolumes: []
  extraVolumeMounts: []
  resources:
    requests: {cpu: 500m, memory: 512Mi}
    limits: {memory: 2Gi}

monitoring:
  # These two need the Prometheus Operator, and the labels by which your Prometheus selects them.
  serviceMonitor: false
  rules: false
  labels: {}
  interval: 30s
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard: false
