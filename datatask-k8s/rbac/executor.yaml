# All that KubernetesExecutor needs. Apply it in the namespace where jobs run, and bind it to the
# host's user or service account.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: datatask-executor
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, get, patch, delete]
  # `patch` stops a pod while keeping its log and exit code.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, patch, delete]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  # A full quota and a missing secret show only as events.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  # In a Role, this reaches the Role's own namespace alone. Its UID tells one cluster from another.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
