# The three services. An overlay adds a namespace and Redis; the operator adds the Secret `skillgate`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

labels:
  - pairs: { app.kubernetes.io/name: skillgate }
    includeTemplates: true

resources: [gateway.yaml, policy.yaml, skills.yaml]

patches:
  - path: every-service.yaml
    target: { kind: Deployment }

images:
  - { name: skillgate, newTag: 0.1.0 }

configMapGenerator:
  # Its name has a hash, so a change here replaces the pods.
  - name: skillgate-environment
    literals:
      - SKILLGATE_CONFIG=/etc/skillgate/skillgate.yaml
      - SKILLGATE_HOSTNAME=0.0.0.0
      - SKILLGATE_LOG_FORMAT=json
      - SKILLGATE_METRICS_PORT=9464
      - SKILLGATE_REDIS=redis://skillgate-redis:6379
  # Its name has none, so the running pods reload it.
  - name: skillgate-config
    files: [skillgate.yaml]
    options: { disableNameSuffixHash: true }
