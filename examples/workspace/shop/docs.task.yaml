description: Writes dbt's documentation as one page, where shop/site serves it.
image: datatask-dbt:1
script: |
  dbt.sh docs generate --static --target-path /tmp/docs
  # A rename, so that no reader gets half a page.
  cp /tmp/docs/static_index.html /site/next.html
  mv /site/next.html /site/index.html
init: true
env:
  REPOSITORY: shop
  WAREHOUSE: /warehouse/shop.duckdb
volumes:
  - {name: warehouse, path: /warehouse}
  - {name: shop-docs, path: /site}
memory-limit: 1Gi
