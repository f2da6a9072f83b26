# Sessions have a namespace of their own, so that the gateway's Role reaches nothing else.
apiVersion: v1
kind: Namespace
metadata:
  name: skillgate-sessions
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: skillgate-gateway
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: skillgate-gateway
  namespace: skillgate-sessions
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, list, delete]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [create, get, list, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: skillgate-gateway
  namespace: skillgate-sessions
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: skillgate-gateway }
subjects:
  - { kind: ServiceAccount, name: skillgate-gateway, namespace: skillgate }
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: skillgate-sessions
  namespace: skillgate-sessions
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{ port: 4174 }]
      from:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: skillgate }
          podSelector:
            matchLabels: { app.kubernetes.io/name: skillgate, app.kubernetes.io/component: gateway }
  egress:
    - ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
    # Models, repositories and packages. One on a private address needs a rule of its own.
    - ports: [{ port: 443 }]
      to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
