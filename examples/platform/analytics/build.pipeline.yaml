description: Builds and tests the models once both systems have loaded the day, and then their documentation.
schedule: 0 5 * * *
deadline: 1h
defaults:
  pool: warehouse
  env:
    GIT_BASE_URL: ${{ vars.git }}
    REPOSITORY: shop
    REVISION: ${{ vars.branch }}
    LANDING: /data/landing/*
    WAREHOUSE: /data/shop.duckdb
    FAILING_ROWS: 5
x-dbt: &dbt {name: dbt, image: "datatask-dbt:1", volumes: [{name: warehouse, path: /data}], init: true}
tasks:
  - {name: sales, wait: {run: sales/ingest}}
  - {name: crm, wait: {run: crm/ingest}}
  - name: dbt
    after: [sales, crm]
    manifest: {<<: *dbt, cmd: [dbt.sh, build], resume: true}
    produces: [{name: main.*, max-age: 26h}]
  - name: docs
    after: [dbt]
    env: {REVISION: "${{ steps.dbt.outputs.commit }}"}
    manifest:
      <<: *dbt
      script: |
        dbt.sh docs generate --static --target-path /tmp/docs
        install -D -m 644 /tmp/docs/static_index.html /data/site/next.html
        mv /data/site/next.html /data/site/index.html
