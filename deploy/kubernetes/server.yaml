apiVersion: v1
kind: Service
metadata:
  name: datatask
spec:
  selector: {app.kubernetes.io/name: datatask-server}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: datatask
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: datatask-server}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: datatask
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: datatask-server}
  template:
    metadata:
      labels: {app.kubernetes.io/name: datatask-server}
    spec:
      serviceAccountName: datatask
      # Otherwise each Service whose name starts with `datatask` sets DATATASK_ variables.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: datatask-server}
      containers:
        - name: datatask
          image: datatask
          env:
            - {name: DATATASK_CONFIG, value: /etc/datatask/datatask.yaml}
            - name: PGPASSWORD
              valueFrom:
                secretKeyRef: {name: datatask-postgres, key: password}
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 10
          # Not /healthz: a restart mends no database, and loses the results that wait for it.
          livenessProbe:
            httpGet: {path: /metrics, port: http}
            periodSeconds: 30
            timeoutSeconds: 10
          # It serves on until the Service has stopped sending to it.
          lifecycle:
            preStop: {sleep: {seconds: 3}}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/datatask, readOnly: true}
            - {name: workspace, mountPath: /workspace, readOnly: true}
            - {name: scratch, mountPath: /home/datatask, subPath: home}
            - {name: scratch, mountPath: /tmp, subPath: tmp}
      volumes:
        - name: config
          configMap: {name: datatask-config}
        - name: workspace
          configMap: {name: datatask-workspace}
        - name: scratch
          emptyDir: {}
