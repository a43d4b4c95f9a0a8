description: Waits for a system's file of the day, checks it, and lands it where dbt reads.
params: {table: null}
defaults:
  env: {FILE: "${{ run.scheduled-date }}/${{ params.table }}.csv"}
x-shell: &shell {name: shell, image: "busybox:1", volumes: [{name: warehouse, path: /data}], working-dir: /data}
tasks:
  - name: arrive
    manifest: {<<: *shell, script: 'test -e "inbox/$FILE" || exit 75'}
    poll: {every: 5m}
  - name: land
    after: [arrive]
    retries: 2
    manifest:
      <<: *shell
      no-retry-exit-codes: [65]
      script: |
        [ "$(wc -l <"inbox/$FILE")" -gt 1 ] || { echo "$FILE has no rows"; exit 65; }
        mkdir -p "landing/${FILE%/*}"
        cp "inbox/$FILE" "landing/$FILE.part"
        mv "landing/$FILE.part" "landing/$FILE"
