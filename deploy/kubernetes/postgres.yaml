# One PostgreSQL server, with no standby. To use your own, leave this file out and change `state`.
apiVersion: v1
kind: Service
metadata:
  name: datatask-postgres
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: datatask-postgres}
  ports:
    - {name: postgres, port: 5432}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: datatask-postgres
spec:
  serviceName: datatask-postgres
  selector:
    matchLabels: {app.kubernetes.io/name: datatask-postgres}
  template:
    metadata:
      labels: {app.kubernetes.io/name: datatask-postgres}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: postgres
          image: postgres:17-bookworm
          env:
            - {name: POSTGRES_USER, value: datatask}
            - name: POSTGRES_PASSWORD
              valueFrom:
                secretKeyRef: {name: datatask-postgres, key: password}
            # The volume's own folder belongs to root.
            - {name: PGDATA, value: /var/lib/postgresql/data/datatask}
          ports:
            - {name: postgres, containerPort: 5432}
          # Over TCP, which is closed while the image sets up a new database.
          readinessProbe:
            exec:
              command: [pg_isready, --host, 127.0.0.1, --username, datatask]
            periodSeconds: 3
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql/data}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
