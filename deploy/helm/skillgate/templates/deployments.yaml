{{- /* The comments of deploy/kubernetes/base give the reasons for these settings. */}}
{{- range $name := list "gateway" "policy" "skills" }}
{{- $usesPods := and (eq $name "gateway") (not (empty $.Values.sessions.template)) }}
{{- $hasFiles := and (eq $name "gateway") (not $usesPods) }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "skillgate.metadata" $name }}
spec:
  selector:
    matchLabels: {{ include "skillgate.pods" $name }}
  minReadySeconds: 10
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  template:
    metadata:
      labels: {{ include "skillgate.pods" $name }}
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "9464" }
    spec:
      {{- if $usesPods }}
      serviceAccountName: skillgate-gateway
      {{- end }}
      automountServiceAccountToken: {{ $usesPods }}
      enableServiceLinks: false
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
          image: {{ printf "%s:%s" $.Values.image.repository ($.Values.image.tag | default $.Chart.AppVersion | toString) | quote }}
          args: [serve, {{ $name }}]
          envFrom:
            - configMapRef: { name: skillgate-{{ include "skillgate.environmentName" $ }} }
            {{- if $usesPods }}
            - secretRef: { name: skillgate-model-keys, optional: true }
            {{- end }}
          env:
            - name: SKILLGATE_SERVICE_TOKEN
              valueFrom:
                secretKeyRef: { name: skillgate, key: service-token }
            - name: SKILLGATE_REDIS_PASSWORD
              valueFrom:
                secretKeyRef: { name: skillgate, key: redis-password }
            {{- if eq $name "policy" }}
            - name: SKILLGATE_ARCHIVE
              valueFrom:
                secretKeyRef: { name: skillgate-archive, key: url, optional: true }
            {{- else }}
            - { name: SKILLGATE_POLICY_URL, value: "http://skillgate-policy:4171" }
            {{- end }}
            {{- if eq $name "gateway" }}
            - { name: SKILLGATE_SKILLS_URL, value: "http://skillgate-skills:4172" }
            {{- if $hasFiles }}
            - { name: SKILLGATE_WORKSPACE, value: /workspace }
            - { name: SKILLGATE_VOLUMES, value: /volumes }
            {{- end }}
            - name: POD_IP
              valueFrom:
                fieldRef: { fieldPath: status.podIP }
            - { name: SKILLGATE_PEER_PORT, value: "4173" }
            - { name: SKILLGATE_PEER_URL, value: "http://$(POD_IP):4173" }
            - name: SKILLGATE_TOKEN
              valueFrom:
                secretKeyRef: { name: skillgate, key: token, optional: true }
            {{- end }}
          ports:
            - { name: metrics, containerPort: 9464 }
            {{- if eq $name "gateway" }}
            - { name: http, containerPort: 4170 }
            - { name: peer, containerPort: 4173 }
            {{- else }}
            - { name: grpc, containerPort: {{ eq $name "policy" | ternary 4171 4172 }} }
            {{- end }}
          readinessProbe:
            exec: { command: [skillgate, health, {{ $name }}] }
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            exec: { command: [skillgate, health, {{ $name }}, --live] }
            periodSeconds: 20
            timeoutSeconds: 5
          lifecycle:
            preStop:
              sleep: { seconds: 5 }
          resources: {{ (get $.Values $name).resources | toJson }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/skillgate, readOnly: true }
            {{- if $hasFiles }}
            - { name: workspaces, mountPath: /workspace, subPath: default }
            - { name: workspaces, mountPath: /volumes, subPath: volumes }
            - { name: tmp, mountPath: /tmp }
            - { name: home, mountPath: /home/nonroot }
            {{- end }}
      volumes:
        - name: config
          configMap: { name: skillgate-config }
        {{- if $hasFiles }}
        - name: workspaces
          persistentVolumeClaim: { claimName: skillgate-workspaces }
        - name: tmp
          emptyDir: { sizeLimit: 4Gi }
        - name: home
          emptyDir: { sizeLimit: 1Gi }
        {{- end }}
{{- end }}
