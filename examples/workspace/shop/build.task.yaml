description: Builds and tests the shop project. A retry keeps the nodes that need no repeating.
image: datatask-dbt:1
cmd: [dbt.sh, build]
env:
  REPOSITORY: shop
  WAREHOUSE: /warehouse/shop.duckdb
volumes: [{name: warehouse, path: /warehouse}]
memory-limit: 1Gi
resume: true
produces: [main.*]
