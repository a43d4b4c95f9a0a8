executor: kubernetes
# The password comes from PGPASSWORD.
state: postgres://datatask@datatask-postgres/datatask
retention: 90d
# url: https://jobs.example.com
# allow-host: [jobs.example.com, datatask.datatask.svc]

# Your tasks and pipelines, in place of the sample.
# repository: .=https://git.example.com/data/jobs.git#main

pod-defaults: pod-defaults.yaml
# Steps share this namespace, so they may name none of the server's own. List those that they need.
allow-secrets: []
allow-volumes: []
allow-service-accounts: []

# `datatask token new NAME --role admin` prints a line to put here. With none, the server does not start.
users:
