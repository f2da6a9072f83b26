# The services get no more of the cluster and the cloud than they need.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: skillgate-egress
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: skillgate }
  policyTypes: [Egress]
  egress:
    - ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
    - ports: [{ port: 4171 }, { port: 4172 }, { port: 4173 }]
      to:
        - podSelector:
            matchLabels: { app.kubernetes.io/name: skillgate }
    # Redis. Add `to` with its addresses, and Sentinel's port if you use it.
    - ports: [{ port: 6379 }]
    # An OTLP collector.
    - ports: [{ port: 4317 }]
      to:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: monitoring }
    # The OIDC issuer, webhooks and remote toolsets. One on a private address needs a rule of its own.
    - ports: [{ port: 443 }]
      to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: skillgate-archive
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: skillgate, app.kubernetes.io/component: policy }
  policyTypes: [Egress]
  egress:
    # PostgreSQL. Add `to` with its addresses.
    - ports: [{ port: 5432 }]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: skillgate-runner
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: skillgate, app.kubernetes.io/component: gateway }
  policyTypes: [Egress]
  egress:
    - ports: [{ port: 4174 }]
      to:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: skillgate-sessions }
    # The API server. Add `to` with its addresses.
    - ports: [{ port: 443 }, { port: 6443 }]
