# Sessions run in pods of their own, so the gateway needs their keys and a service account, and no files.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: skillgate-gateway
spec:
  template:
    spec:
      serviceAccountName: skillgate-gateway
      automountServiceAccountToken: true
      containers:
        - name: skillgate
          envFrom:
            - configMapRef: { name: skillgate-environment }
            # For tenants' `from_env`. A key that none of those names reaches only a tenant whose `shared_env` lists it.
            - secretRef: { name: skillgate-model-keys, optional: true }
          env:
            - { name: SKILLGATE_WORKSPACE, $patch: delete }
            - { name: SKILLGATE_VOLUMES, $patch: delete }
          volumeMounts:
            - { mountPath: /workspace, $patch: delete }
            - { mountPath: /volumes, $patch: delete }
            - { mountPath: /tmp, $patch: delete }
            - { mountPath: /home/nonroot, $patch: delete }
      volumes:
        - { name: workspaces, $patch: delete }
        - { name: tmp, $patch: delete }
        - { name: home, $patch: delete }
