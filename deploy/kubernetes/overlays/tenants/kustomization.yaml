# For hosting tenants. Replace each example.com, here and in the other files.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources: [namespace.yaml, ../../base, route.yaml, egress.yaml, sessions.yaml]

# What names no namespace is in `skillgate`.
transformers:
  - |
    apiVersion: builtin
    kind: NamespaceTransformer
    metadata: { name: services, namespace: skillgate }
    unsetOnly: true
    fieldSpecs: [{ path: metadata/namespace, create: true }]

patches:
  - path: gateway.yaml
  - patch: |
      { $patch: delete, apiVersion: v1, kind: PersistentVolumeClaim, metadata: { name: skillgate-workspaces } }

# The sessions' image is named in session-pod.yaml.
images:
  - { name: skillgate, newName: registry.example.com/skillgate, newTag: 0.1.0 }

configMapGenerator:
  - name: skillgate-environment
    behavior: merge
    literals:
      - SKILLGATE_REDIS=rediss://redis.example.com:6379
  - name: skillgate-config
    behavior: replace
    files: [skillgate.yaml, session-pod.yaml]
    options: { disableNameSuffixHash: true }
