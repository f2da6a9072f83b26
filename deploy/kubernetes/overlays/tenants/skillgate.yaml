# Read by all three services, and again when it changes. The keys are in docs/configuration.md.
oidc:
  issuer: https://login.example.com
  audience: skillgate
  claims: { tenant: tenant, subject: sub, role: role }
# A tenant is served once it has an entry here, or has been created with PUT /tenants/NAME.
unknown_tenants: refuse

permissions:
  deny: ["Read(.env)"]
skills:
  broad_grants: approve

agents:
  main: { command: [qwen, --acp] }
hosting:
  runner: { kubernetes: { template: session-pod.yaml } }
  max_agents: 256

# For each tenant, so that none takes every agent's place or all of the services' time.
limits:
  processes: 8
  requests_per_second: 500
  in_flight: 512
  sessions: 10000
  checkouts: 32
# Keep this line last. A reload then knows a whole file from one that is cut short.
...
