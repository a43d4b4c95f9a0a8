apiVersion: v1
kind: ServiceAccount
metadata:
  name: datatask
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: datatask-executor
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: datatask-executor}
subjects:
  - {kind: ServiceAccount, name: datatask}
---
# The same as datatask-k8s/rbac/executor.yaml, which explains each rule.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: datatask-executor
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, get, patch, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, patch, delete]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
