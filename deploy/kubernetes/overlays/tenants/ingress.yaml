# The annotations are those of ingress-nginx. Another controller needs the same five settings in its own words.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: skillgate
  annotations:
    # An ACP connection over HTTP lives on one gateway.
    nginx.ingress.kubernetes.io/affinity: cookie
    nginx.ingress.kubernetes.io/affinity-mode: persistent
    # Event streams, and checks that wait for a person.
    nginx.ingress.kubernetes.io/proxy-buffering: "off"
    nginx.ingress.kubernetes.io/proxy-read-timeout: "3600"
    nginx.ingress.kubernetes.io/proxy-body-size: 48m
spec:
  ingressClassName: nginx
  tls:
    - hosts: [skillgate.example.com]
      secretName: skillgate-tls
  rules:
    - host: skillgate.example.com
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: skillgate-gateway
                port: { name: http }
