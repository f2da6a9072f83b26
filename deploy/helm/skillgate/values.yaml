# As they stand, these give what deploy/kubernetes/overlays/local does: one node, one admin token, and a Redis of its own.
# The Secret `skillgate` is yours to make. Objects have fixed names, so install one release in a namespace.

image:
  repository: skillgate
  # The default is the chart's `appVersion`.
  tag: ""

# skillgate.yaml. Running pods reload it.
config: |
  # Read by all three services, and again when it changes. The keys are in docs/configuration.md.
  permissions:
    deny: ["Read(.env)"]
  # Keep this line last. A reload then knows a whole file from one that is cut short.
  ...

# More variables for all three services.
environment: {}

redis:
  # Without a URL, the chart runs a Redis.
  url: ""
  image: redis:7.4-alpine
  storage: 2Gi

gateway:
  minReplicas: 1
  maxReplicas: 10
  resources:
    requests: { cpu: 250m, memory: 128Mi }
    limits: { memory: 1Gi }
policy:
  minReplicas: 2
  maxReplicas: 10
  resources:
    requests: { cpu: 250m, memory: 256Mi }
    limits: { memory: 1Gi }
skills:
  minReplicas: 1
  maxReplicas: 4
  resources:
    requests: { cpu: 100m, memory: 64Mi }
    limits: { memory: 512Mi }

# The gateways' shared volume, unless sessions run in pods. On several nodes it must be ReadWriteMany.
workspaces:
  accessMode: ReadWriteOnce
  storage: 10Gi

sessions:
  # session-pod.yaml. With it, each session runs in a pod of its own; `config` must name the file.
  template: ""
  # The template must name the same one.
  namespace: skillgate-sessions

route:
  # With a host name, the chart makes a Gateway and an HTTPRoute for it.
  hostname: ""
  gatewayClassName: ""
  tlsSecret: skillgate-tls

# Limits what the services may connect to.
restrictEgress: false
