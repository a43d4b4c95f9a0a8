# All that KubernetesDeployer needs. Apply it in the namespace where services run, and bind it to
# the host's user or service account.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: datatask-deployer
rules:
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [create, get, patch, delete]
  - apiGroups: [""]
    resources: [services]
    verbs: [create, get, patch, delete]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses]
    verbs: [create, get, patch, delete]
  - apiGroups: [""]
    resources: [pods, events]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  # In a Role, this reaches the Role's own namespace alone.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
