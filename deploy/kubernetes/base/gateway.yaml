# The gateway. every-service.yaml has the rest of the Deployment.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: skillgate-gateway
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: skillgate, app.kubernetes.io/component: gateway }
  template:
    metadata:
      labels: { app.kubernetes.io/component: gateway }
    spec:
      containers:
        - name: skillgate
          image: skillgate
          args: [serve, gateway]
          env:
            - { name: SKILLGATE_POLICY_URL, value: "http://skillgate-policy:4171" }
            - { name: SKILLGATE_SKILLS_URL, value: "http://skillgate-skills:4172" }
            - { name: SKILLGATE_WORKSPACE, value: /workspace }
            - { name: SKILLGATE_VOLUMES, value: /volumes }
            - name: POD_IP
              valueFrom:
                fieldRef: { fieldPath: status.podIP }
            - { name: SKILLGATE_PEER_PORT, value: "4173" }
            - { name: SKILLGATE_PEER_URL, value: "http://$(POD_IP):4173" }
            # Not needed if the configuration has tokens or OIDC. With none of them, the gateway refuses to start.
            - name: SKILLGATE_TOKEN
              valueFrom:
                secretKeyRef: { name: skillgate, key: token, optional: true }
          ports:
            - { name: http, containerPort: 4170 }
            - { name: peer, containerPort: 4173 }
          readinessProbe:
            exec: { command: [skillgate, health, gateway] }
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            exec: { command: [skillgate, health, gateway, --live] }
            periodSeconds: 20
            timeoutSeconds: 5
          resources:
            requests: { cpu: 250m, memory: 128Mi }
            limits: { memory: 1Gi }
          volumeMounts:
            - { name: workspaces, mountPath: /workspace, subPath: default }
            - { name: workspaces, mountPath: /volumes, subPath: volumes }
            # Child processes write here, and the sandbox makes their private folders here.
            - { name: tmp, mountPath: /tmp }
            - { name: home, mountPath: /home/nonroot }
      volumes:
        - name: workspaces
          persistentVolumeClaim: { claimName: skillgate-workspaces }
        - name: tmp
          emptyDir: { sizeLimit: 4Gi }
        - name: home
          emptyDir: { sizeLimit: 1Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: skillgate-gateway
spec:
  selector: { app.kubernetes.io/name: skillgate, app.kubernetes.io/component: gateway }
  ports:
    - { name: http, port: 4170 }
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: skillgate-gateway
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: skillgate-gateway }
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: { type: Utilization, averageUtilization: 70 }
  # Removing a gateway ends the turns that run on it.
  behavior:
    scaleDown: { stabilizationWindowSeconds: 1800 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: skillgate-gateway
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: skillgate, app.kubernetes.io/component: gateway }
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: skillgate-gateway
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: skillgate, app.kubernetes.io/component: gateway }
  policyTypes: [Ingress]
  ingress:
    - ports: [{ port: 4170 }]
    - ports: [{ port: 4173 }]
      from:
        - podSelector:
            matchLabels: { app.kubernetes.io/name: skillgate, app.kubernetes.io/component: gateway }
    - ports: [{ port: 9464 }]
      from:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: monitoring }
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: skillgate-workspaces
spec:
  # Any gateway may serve any hosted session, so all need the same files.
  accessModes: [ReadWriteMany]
  resources:
    requests: { storage: 10Gi }
