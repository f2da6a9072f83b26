{{- range $name, $port := dict "gateway" 4170 "policy" 4171 "skills" 4172 }}
{{- $isGateway := eq $name "gateway" }}
---
apiVersion: v1
kind: Service
{{ include "skillgate.metadata" $name }}
spec:
  {{- if not $isGateway }}
  clusterIP: None
  {{- end }}
  selector: {{ include "skillgate.pods" $name }}
  ports:
    - { name: {{ $isGateway | ternary "http" "grpc" }}, port: {{ $port }} }
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
{{ include "skillgate.metadata" $name }}
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: skillgate-{{ $name }} }
  minReplicas: {{ (get $.Values $name).minReplicas }}
  maxReplicas: {{ (get $.Values $name).maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: { type: Utilization, averageUtilization: 70 }
  {{- if $isGateway }}
  behavior:
    scaleDown: { stabilizationWindowSeconds: 1800 }
  {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "skillgate.metadata" $name }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{ include "skillgate.pods" $name }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "skillgate.metadata" $name }}
spec:
  podSelector:
    matchLabels: {{ include "skillgate.pods" $name }}
  policyTypes: [Ingress]
  ingress:
    {{- if $isGateway }}
    - ports: [{ port: {{ $port }} }]
    {{- end }}
    - ports: [{ port: {{ $isGateway | ternary 4173 $port }} }]
      from:
        - podSelector:
            matchLabels: {{ include "skillgate.pods" "gateway" }}
        {{- if eq $name "policy" }}
        - podSelector:
            matchLabels: {{ include "skillgate.pods" "skills" }}
        {{- end }}
    - ports: [{ port: 9464 }]
      from:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: monitoring }
{{- end }}
