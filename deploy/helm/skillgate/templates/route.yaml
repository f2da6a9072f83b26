{{- with .Values.route }}
{{- if .hostname }}
# For any controller of the Gateway API. It must keep `Host`, pass WebSockets, buffer no response, and take bodies of 48 MiB.
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: skillgate
spec:
  gatewayClassName: {{ required "route.gatewayClassName is needed" .gatewayClassName | quote }}
  listeners:
    - name: https
      protocol: HTTPS
      port: 443
      hostname: {{ .hostname | quote }}
      tls:
        mode: Terminate
        certificateRefs: [{ name: {{ .tlsSecret | quote }} }]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: skillgate
spec:
  parentRefs: [{ name: skillgate }]
  hostnames: [{{ .hostname | quote }}]
  rules:
    - backendRefs: [{ name: skillgate-gateway, port: 4170 }]
      # None, for event streams and for checks that wait for a person.
      timeouts: { request: 0s }
{{- end }}
{{- end }}
