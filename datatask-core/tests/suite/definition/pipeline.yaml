# yaml-language-server: $schema=pipeline.schema.json
name: nightly
schedule: 0 2 L * *
labels: {team: sales}
params:
  version: 1.10
  country: no
defaults:
  retries: 2
  env: {DAY: "${{ run.scheduled-date }}"}

x-shell: &shell
  name: shell
  image: alpine:3.22
  user: 1000:1000

tasks:
  - name: list
    manifest:
      <<: *shell
      script: |
        umask "$MODE"
        echo 'tables=["a", "b"]' >> "$DATATASK_OUTPUT"   # for the next step
      env:
        MODE: 0027
        PORT:
          valueFrom: {secretKeyRef: {name: db, key: port}}
          mask: false
  - {name: load, task: etl/load, after: [list], for-each: [3.10, 2027-01-31, {id: 7}]}
  - name: alert
    task: ops/alert
    after: &loaded
      - load
    run-if: failure
  - {name: drop, task: ops/drop, after: *loaded, run-if: always}
