# The skill service. every-service.yaml has the rest of the Deployment.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: skillgate-skills
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: skillgate, app.kubernetes.io/component: skills }
  template:
    metadata:
      labels: { app.kubernetes.io/component: skills }
    spec:
      containers:
        - name: skillgate
          image: skillgate
          args: [serve, skills]
          env:
            - { name: SKILLGATE_POLICY_URL, value: "http://skillgate-policy:4171" }
          ports:
            - { name: grpc, containerPort: 4172 }
          readinessProbe:
            exec: { command: [skillgate, health, skills] }
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            exec: { command: [skillgate, health, skills, --live] }
            periodSeconds: 20
            timeoutSeconds: 5
          resources:
            requests: { cpu: 100m, memory: 64Mi }
            limits: { memory: 512Mi }
---
apiVersion: v1
kind: Service
metadata:
  name: skillgate-skills
spec:
  # Headless: callers get every replica's address, and spread their calls themselves.
  clusterIP: None
  selector: { app.kubernetes.io/name: skillgate, app.kubernetes.io/component: skills }
  ports:
    - { name: grpc, port: 4172 }
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: skillgate-skills
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: skillgate-skills }
  minReplicas: 2
  maxReplicas: 4
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: { type: Utilization, averageUtilization: 70 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: skillgate-skills
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: skillgate, app.kubernetes.io/component: skills }
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: skillgate-skills
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: skillgate, app.kubernetes.io/component: skills }
  policyTypes: [Ingress]
  ingress:
    - ports: [{ port: 4172 }]
      from:
        - podSelector:
            matchLabels: { app.kubernetes.io/name: skillgate, app.kubernetes.io/component: gateway }
    - ports: [{ port: 9464 }]
      from:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: monitoring }
