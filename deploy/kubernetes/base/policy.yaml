# The policy service. every-service.yaml has the rest of the Deployment.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: skillgate-policy
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: skillgate, app.kubernetes.io/component: policy }
  template:
    metadata:
      labels: { app.kubernetes.io/component: policy }
    spec:
      containers:
        - name: skillgate
          image: skillgate
          args: [serve, policy]
          env:
            # Without this Secret, the log is not archived.
            - name: SKILLGATE_ARCHIVE
              valueFrom:
                secretKeyRef: { name: skillgate-archive, key: url, optional: true }
          ports:
            - { name: grpc, containerPort: 4171 }
          readinessProbe:
            exec: { command: [skillgate, health, policy] }
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            exec: { command: [skillgate, health, policy, --live] }
            periodSeconds: 20
            timeoutSeconds: 5
          resources:
            requests: { cpu: 250m, memory: 256Mi }
            limits: { memory: 1Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: skillgate-policy
spec:
  # Headless: callers get every replica's address, and spread their calls themselves.
  clusterIP: None
  selector: { app.kubernetes.io/name: skillgate, app.kubernetes.io/component: policy }
  ports:
    - { name: grpc, port: 4171 }
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: skillgate-policy
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: skillgate-policy }
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: { type: Utilization, averageUtilization: 70 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: skillgate-policy
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: skillgate, app.kubernetes.io/component: policy }
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: skillgate-policy
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: skillgate, app.kubernetes.io/component: policy }
  policyTypes: [Ingress]
  ingress:
    - ports: [{ port: 4171 }]
      from:
        - podSelector:
            matchLabels: { app.kubernetes.io/name: skillgate, app.kubernetes.io/component: gateway }
        - podSelector:
            matchLabels: { app.kubernetes.io/name: skillgate, app.kubernetes.io/component: skills }
    - ports: [{ port: 9464 }]
      from:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: monitoring }
