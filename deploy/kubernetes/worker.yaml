apiVersion: apps/v1
kind: Deployment
metadata:
  name: streamcheck
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: streamcheck}
  template:
    metadata:
      labels: {app.kubernetes.io/name: streamcheck}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9464"}
    spec:
      terminationGracePeriodSeconds: 60 # more than the worker's --grace
      automountServiceAccountToken: false
      enableServiceLinks: false
      shareProcessNamespace: true # so that the pod's own first process reaps whatever a job leaves behind
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: streamcheck}
      containers:
        - name: worker
          image: streamcheck
          args: [worker, --grace, 30s]
          envFrom:
            - secretRef: {name: streamcheck}
          ports:
            - {name: http, containerPort: 9464}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          # A last resort: a worker that stays stuck exits by itself, and logs why.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 30
            timeoutSeconds: 10
            failureThreshold: 10
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1Gi} # raise it for `files` datasets, which are read in this process
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            # No subPath: a file mounted that way never sees a change.
            - {name: config, mountPath: /etc/streamcheck, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            - {name: home, mountPath: /var/lib/streamcheck} # the working folder, where DuckDB spills
      volumes:
        - {name: config, configMap: {name: streamcheck}}
        - {name: tmp, emptyDir: {}}
        - {name: home, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: streamcheck
spec:
  selector: {app.kubernetes.io/name: streamcheck}
  publishNotReadyAddresses: true # the status page works without Kafka, and is most wanted then
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: streamcheck
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: streamcheck}
