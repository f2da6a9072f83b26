# Merged into each of the three Deployments.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  # Time for the other services to find a new replica before an old one goes.
  minReadySeconds: 10
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  template:
    metadata:
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "9464" }
    spec:
      automountServiceAccountToken: false
      # A Service named `skillgate` would otherwise set SKILLGATE_PORT=tcp://…
      enableServiceLinks: false
      # The pause of preStop, 25 seconds of draining, and a margin.
      terminationGracePeriodSeconds: 35
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: skillgate }
          matchLabelKeys: [app.kubernetes.io/component]
      containers:
        - name: skillgate
          envFrom:
            - configMapRef: { name: skillgate-environment }
          env:
            - name: SKILLGATE_SERVICE_TOKEN
              valueFrom:
                secretKeyRef: { name: skillgate, key: service-token }
            - name: SKILLGATE_REDIS_PASSWORD
              valueFrom:
                secretKeyRef: { name: skillgate, key: redis-password }
          ports:
            - { name: metrics, containerPort: 9464 }
          # It keeps serving while its address is withdrawn.
          lifecycle:
            preStop:
              sleep: { seconds: 5 }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            # The whole folder: a subPath mount is never updated.
            - { name: config, mountPath: /etc/skillgate, readOnly: true }
      volumes:
        - name: config
          configMap: { name: skillgate-config }
