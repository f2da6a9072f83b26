# For hosting tenants. Replace each example.com, here and in skillgate.yaml and ingress.yaml.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

namespace: skillgate

resources: [namespace.yaml, ../../base, ingress.yaml, egress.yaml]

patches:
  - path: gateway.yaml

images:
  - { name: skillgate, newName: registry.example.com/skillgate, newTag: 0.1.0 }
  - { name: skillgate-agents, newName: registry.example.com/skillgate-agents, newTag: 0.1.0 }

configMapGenerator:
  - name: skillgate-environment
    behavior: merge
    literals:
      - SKILLGATE_REDIS=rediss://redis.example.com:6379
  - name: skillgate-config
    behavior: replace
    files: [skillgate.yaml]
    options: { disableNameSuffixHash: true }
