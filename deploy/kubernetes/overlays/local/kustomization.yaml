# For a cluster of one node, such as kind or minikube: one admin token, and a Redis of its own.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

namespace: skillgate

resources: [namespace.yaml, ../../base, redis.yaml]

patches:
  # The pods of one node can share such a volume.
  - target: { kind: PersistentVolumeClaim, name: skillgate-workspaces }
    patch: |
      - { op: replace, path: /spec/accessModes, value: [ReadWriteOnce] }
  - target: { kind: HorizontalPodAutoscaler, name: skillgate-(gateway|skills) }
    patch: |
      - { op: replace, path: /spec/minReplicas, value: 1 }
