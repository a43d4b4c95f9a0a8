shop:
  target: datatask
  outputs:
    datatask:
      type: duckdb
      path: "{{ env_var('WAREHOUSE', 'shop.duckdb') }}"
      schema: "{{ env_var('SCHEMA', 'main') }}"
      threads: 2
