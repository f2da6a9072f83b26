# Each session's pod and volume. The gateway adds their names and labels, the volume `session`, and the runner's settings.
apiVersion: v1
kind: Pod
metadata:
  namespace: skillgate-sessions
spec:
  # For a kernel of the session's own, name gVisor or Kata here.
  # runtimeClassName: gvisor
  terminationGracePeriodSeconds: 5
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    fsGroup: 65532
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile: { type: RuntimeDefault }
  containers:
    - name: runner
      image: registry.example.com/skillgate-agents:0.1.0
      args: [runner]
      env:
        - name: SKILLGATE_HOSTNAME
          valueFrom:
            fieldRef: { fieldPath: status.podIP }
      resources:
        requests: { cpu: 250m, memory: 512Mi }
        limits: { cpu: "2", memory: 4Gi }
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: { drop: [ALL] }
      volumeMounts:
        - { name: session, mountPath: /session }
        - { name: tmp, mountPath: /tmp }
  volumes:
    - name: tmp
      emptyDir: { sizeLimit: 2Gi }
---
apiVersion: v1
kind: PersistentVolumeClaim
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: { storage: 10Gi }
