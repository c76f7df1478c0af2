apiVersion: v1
kind: Service
metadata:
  name: ringfence
spec:
  selector: { app.kubernetes.io/name: ringfence, app.kubernetes.io/component: sidecar }
  ports: [{ name: http, port: 8000, targetPort: http }]
---
apiVersion: v1
kind: Service
metadata:
  name: ringfence-admin
spec:
  clusterIP: None
  selector: { app.kubernetes.io/name: ringfence, app.kubernetes.io/component: sidecar }
  ports: [{ name: admin, port: 8001, targetPort: admin }]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ringfence
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: ringfence, app.kubernetes.io/component: sidecar }
---
# A StatefulSet, because a replica's disk holds the events that Kafka has not yet received.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: ringfence
spec:
  replicas: 2
  serviceName: ringfence-admin
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app.kubernetes.io/name: ringfence, app.kubernetes.io/component: sidecar }
  template:
    metadata:
      labels: { app.kubernetes.io/name: ringfence, app.kubernetes.io/component: sidecar }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "8001" }
    spec:
      enableServiceLinks: false # or the Service would set RINGFENCE_PORT
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      initContainers:
        # The model starts before Ringfence and stops after it. It listens on loopback alone.
        - name: model
          image: ringfence-example-model
          restartPolicy: Always
          env: [{ name: MLSERVER_HOST, value: 127.0.0.1 }]
          startupProbe: &model-ready
            exec:
              command:
                - python
                - -c
                - import urllib.request as r; r.urlopen('http://127.0.0.1:8080/v2/models/digits/ready')
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 60
          readinessProbe: { <<: *model-ready, failureThreshold: 3 }
          resources: { requests: { cpu: 500m, memory: 512Mi } }
          securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
      containers:
        - name: ringfence
          image: ringfence
          args: [serve]
          env:
            - { name: RINGFENCE_CONFIG, value: /config/ringfence.toml }
            - name: RINGFENCE_TOKEN
              valueFrom: { secretKeyRef: { name: ringfence, key: token } }
            - name: RINGFENCE_CLICKHOUSE_PASSWORD
              valueFrom: { secretKeyRef: { name: ringfence, key: clickhouse-password } }
          ports: [{ name: http, containerPort: 8000 }, { name: admin, containerPort: 8001 }]
          startupProbe: { httpGet: { path: /healthz, port: admin }, periodSeconds: 2, failureThreshold: 150 }
          livenessProbe: { httpGet: { path: /healthz, port: admin }, timeoutSeconds: 5 }
          readinessProbe: { httpGet: { path: /readyz, port: admin }, periodSeconds: 2, timeoutSeconds: 2 }
          lifecycle:
            preStop: { exec: { command: [sleep, "5"] } } # until the Service stops sending requests
          resources: { requests: { cpu: "1", memory: 1Gi }, limits: { memory: 2Gi } }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: tmp, mountPath: /tmp }
            - { name: config, mountPath: /config, readOnly: true }
            - { name: profile, mountPath: /profile, readOnly: true }
            - { name: secret, mountPath: /secret, readOnly: true }
      volumes:
        - { name: tmp, emptyDir: {} }
        - { name: config, configMap: { name: ringfence-config } }
        - { name: profile, configMap: { name: ringfence-profile } }
        - { name: secret, secret: { secretName: ringfence, items: [{ key: key, path: key }] } }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec: { accessModes: [ReadWriteOnce], resources: { requests: { storage: 4Gi } } }
