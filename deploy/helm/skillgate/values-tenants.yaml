# What deploy/kubernetes/overlays/tenants gives. Replace each example.com.

image:
  repository: registry.example.com/skillgate

config: |
  # Read by all three services, and again when it changes. The keys are in docs/configuration.md.
  oidc:
    issuer: https://login.example.com
    audience: skillgate
    claims: { tenant: tenant, subject: sub, role: role }
  # A tenant is served once it has an entry here, or has been created with PUT /tenants/NAME.
  unknown_tenants: refuse

  permissions:
    deny: ["Read(.env)"]
  skills:
    broad_grants: approve

  agents:
    main: { command: [qwen, --acp] }
  hosting:
    runner: { kubernetes: { template: session-pod.yaml } }
    max_agents: 256

  # For each tenant, so that none takes every agent's place or all of the services' time.
  limits:
    processes: 8
    requests_per_second: 500
    in_flight: 512
    sessions: 10000
    checkouts: 32
  # Keep this line last. A reload then knows a whole file from one that is cut short.
  ...

redis:
  url: rediss://redis.example.com:6379

gateway:
  minReplicas: 2
skills:
  minReplicas: 2

sessions:
  template: |
    # Each session's pod and volume. The gateway adds their names and labels, the volume `session`, and the runner's settings.
    apiVersion: v1
    kind: Pod
    metadata:
      namespace: skillgate-sessions
    spec:
      # For a kernel of the session's own, name gVisor or Kata here.
      # runtimeClassName: gvisor
      terminationGracePeriodSeconds: 5
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: runner
          image: registry.example.com/skillgate-agents:0.1.0
          args: [runner]
          env:
            - name: SKILLGATE_HOSTNAME
              valueFrom:
                fieldRef: { fieldPath: status.podIP }
          resources:
            requests: { cpu: 250m, memory: 512Mi }
            limits: { cpu: "2", memory: 4Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: session, mountPath: /session }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: tmp
          emptyDir: { sizeLimit: 2Gi }
    ---
    apiVersion: v1
    kind: PersistentVolumeClaim
    spec:
      accessModes: [ReadWriteOnce]
      resources:
        requests: { storage: 10Gi }

route:
  hostname: skillgate.example.com
  gatewayClassName: example.com

restrictEgress: true
