{{- if not .Values.redis.url }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: skillgate-redis
spec:
  serviceName: skillgate-redis
  selector:
    matchLabels: { app.kubernetes.io/name: skillgate, app.kubernetes.io/component: redis }
  template:
    metadata:
      labels: { app.kubernetes.io/name: skillgate, app.kubernetes.io/component: redis }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: redis
          image: {{ .Values.redis.image | quote }}
          # With `maxmemory` Redis refuses writes before the kernel kills it. Rewriting its file needs the other half.
          command:
            [redis-server, --bind, 0.0.0.0, --dir, /data, --appendonly, "yes", --maxmemory, 512mb,
             --maxmemory-policy, noeviction, --requirepass, $(REDISCLI_AUTH)]
          env:
            - name: REDISCLI_AUTH
              valueFrom:
                secretKeyRef: { name: skillgate, key: redis-password }
          ports:
            - { name: redis, containerPort: 6379 }
          readinessProbe:
            exec: { command: [redis-cli, -e, ping] }
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            tcpSocket: { port: redis }
            periodSeconds: 20
          resources:
            requests: { cpu: 100m, memory: 256Mi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data }
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: {{ .Values.redis.storage }} }
---
apiVersion: v1
kind: Service
metadata:
  name: skillgate-redis
spec:
  clusterIP: None
  selector: { app.kubernetes.io/name: skillgate, app.kubernetes.io/component: redis }
  ports:
    - { name: redis, port: 6379 }
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: skillgate-redis
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: skillgate, app.kubernetes.io/component: redis }
  policyTypes: [Ingress]
  ingress:
    - ports: [{ port: 6379 }]
      from:
        - podSelector:
            matchLabels: { app.kubernetes.io/name: skillgate }
{{- end }}
