{{/* The labels of one component's pods. */}}
{{- define "skillgate.pods" -}}
{ app.kubernetes.io/name: skillgate, app.kubernetes.io/component: {{ . }} }
{{- end }}

{{- define "skillgate.metadata" -}}
metadata:
  name: skillgate-{{ . }}
  labels: { app.kubernetes.io/name: skillgate }
{{- end }}

{{- define "skillgate.environment" -}}
{{- $own := dict
  "SKILLGATE_CONFIG" "/etc/skillgate/skillgate.yaml"
  "SKILLGATE_HOSTNAME" "0.0.0.0"
  "SKILLGATE_LOG_FORMAT" "json"
  "SKILLGATE_METRICS_PORT" "9464"
  "SKILLGATE_REDIS" (.Values.redis.url | default "redis://skillgate-redis:6379") }}
{{- range $name, $value := mergeOverwrite $own .Values.environment }}
{{ $name }}: {{ $value | toString | quote }}
{{- end }}
{{- end }}

{{/* The name has a hash, so a change of the variables replaces the pods. */}}
{{- define "skillgate.environmentName" -}}
environment-{{ include "skillgate.environment" . | sha256sum | trunc 10 }}
{{- end }}
