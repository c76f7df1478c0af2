# A worker's disk is a cache that Kafka can rebuild.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ringfence-worker
spec:
  replicas: 2
  selector:
    matchLabels: { app.kubernetes.io/name: ringfence, app.kubernetes.io/component: worker }
  template:
    metadata:
      labels: { app.kubernetes.io/name: ringfence, app.kubernetes.io/component: worker }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "8001" }
    spec:
      enableServiceLinks: false # or the Service would set RINGFENCE_PORT
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: ringfence
          image: ringfence
          args: [worker]
          env:
            - { name: RINGFENCE_CONFIG, value: /config/ringfence.toml }
            - name: RINGFENCE_CLICKHOUSE_PASSWORD
              valueFrom: { secretKeyRef: { name: ringfence, key: clickhouse-password } }
          ports: [{ name: admin, containerPort: 8001 }]
          startupProbe: { httpGet: { path: /healthz, port: admin }, periodSeconds: 2, failureThreshold: 150 }
          livenessProbe: { httpGet: { path: /healthz, port: admin }, timeoutSeconds: 10, failureThreshold: 6 }
          readinessProbe: { httpGet: { path: /readyz, port: admin }, timeoutSeconds: 10 }
          resources: { requests: { cpu: "1", memory: 2Gi }, limits: { memory: 8Gi } }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: tmp, mountPath: /tmp }
            - { name: config, mountPath: /config, readOnly: true }
      volumes:
        - { name: data, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
        - { name: config, configMap: { name: ringfence-config } }
