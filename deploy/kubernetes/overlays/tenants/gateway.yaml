# Agents run in the gateway's container, so it needs their image, their memory and their keys.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: skillgate-gateway
spec:
  template:
    spec:
      containers:
        - name: skillgate
          image: skillgate-agents
          envFrom:
            - configMapRef: { name: skillgate-environment }
            # For tenants' `from_env`. A key that none of those names reaches only a tenant whose `shared_env` lists it.
            - secretRef: { name: skillgate-model-keys, optional: true }
          env:
            - { name: SKILLGATE_TENANT_WORKSPACES, value: /tenants }
          resources:
            requests: { cpu: "1", memory: 4Gi }
            limits: { memory: 8Gi }
          volumeMounts:
            - { name: workspaces, mountPath: /tenants, subPath: tenants }
