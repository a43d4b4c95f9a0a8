description: Loads countries two at a time, and gathers the results. With the param outage=de, that one fails until the run is retried.
params: {outage: none}
x-shell: &shell {name: shell, image: "busybox:1"}
tasks:
  - name: list
    env: {COUNTRIES: '["fr", "de", "es", "it"]'}
    manifest: {<<: *shell, script: printf '%s\n' "countries=$COUNTRIES" "run=$DATATASK_RUN_ID" >>"$DATATASK_OUTPUT"}
  - name: load
    after: [list]
    for-each: ${{ steps.list.outputs.countries }}
    max-parallel: 2
    env: {COUNTRY: "${{ item }}", OUTAGE: "${{ params.outage }} during ${{ steps.list.outputs.run }}"}
    manifest:
      <<: *shell
      script: |
        if [ "$OUTAGE" = "$COUNTRY during $DATATASK_RUN_ID" ]; then echo "$COUNTRY is down" >&2; exit 1; fi
        sleep 1
        echo "table=sales_$COUNTRY" >>"$DATATASK_OUTPUT"
  - name: gather
    after: [load]
    env: {TABLES: "${{ steps.load.outputs.table }}"}
    manifest: {<<: *shell, script: printf 'merging %s\n' "$TABLES"}
