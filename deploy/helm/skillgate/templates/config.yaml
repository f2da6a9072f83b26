apiVersion: v1
kind: ConfigMap
{{ include "skillgate.metadata" (include "skillgate.environmentName" .) }}
data:
  {{- include "skillgate.environment" . | indent 2 }}
---
apiVersion: v1
kind: ConfigMap
{{ include "skillgate.metadata" "config" }}
data:
  skillgate.yaml: {{ .Values.config | quote }}
  {{- with .Values.sessions.template }}
  session-pod.yaml: {{ . | quote }}
  {{- end }}
{{- if not .Values.sessions.template }}
---
apiVersion: v1
kind: PersistentVolumeClaim
{{ include "skillgate.metadata" "workspaces" }}
  # It holds people's work, so it outlasts the release.
  annotations: { helm.sh/resource-policy: keep }
spec:
  accessModes: [{{ .Values.workspaces.accessMode }}]
  resources:
    requests: { storage: {{ .Values.workspaces.storage }} }
{{- end }}
