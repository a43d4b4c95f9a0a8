description: Hands the revenue to finance once it has passed its tests, and they have agreed.
triggers: [{dataset: main.daily_revenue}]
tasks:
  - {name: sign-off, approval: {message: "Export the revenue up to ${{ run.scheduled-date }}?", groups: [finance]}}
  - name: export
    after: [sign-off]
    pool: warehouse
    consumes: [main.daily_revenue]
    manifest:
      name: export
      image: datatask-dbt:1
      volumes: [{name: warehouse, path: /data}]
      cmd: [python3, -c, "import duckdb; duckdb.connect('/data/shop.duckdb').table('daily_revenue').to_csv('/data/revenue.csv')"]
