# Two replicas of `datatask serve` on PostgreSQL, with their steps in the same namespace.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: datatask

resources:
  - namespace.yaml
  - role.yaml
  - postgres.yaml
  - server.yaml

images:
  - name: datatask
    newName: registry.example.com/datatask
    newTag: "1"

# Each name gets a hash of its files, so a change to one replaces the replicas.
configMapGenerator:
  - name: datatask-config
    files: [datatask.yaml, pod-defaults.yaml]
  - name: datatask-workspace
    files: [hello.task.yaml]
