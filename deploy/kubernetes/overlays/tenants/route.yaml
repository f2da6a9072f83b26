# For any controller of the Gateway API. It must keep `Host`, pass WebSockets, buffer no response, and take bodies of 48 MiB.
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: skillgate
spec:
  gatewayClassName: example.com
  listeners:
    - name: https
      protocol: HTTPS
      port: 443
      hostname: skillgate.example.com
      tls:
        mode: Terminate
        certificateRefs: [{ name: skillgate-tls }]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: skillgate
spec:
  parentRefs: [{ name: skillgate }]
  hostnames: [skillgate.example.com]
  rules:
    - backendRefs: [{ name: skillgate-gateway, port: 4170 }]
      # None, for event streams and for checks that wait for a person.
      timeouts: { request: 0s }
