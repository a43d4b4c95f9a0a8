sessions:
  target: datatask
  outputs:
    datatask:
      type: duckdb
      path: "{{ env_var('WAREHOUSE', 'warehouse.duckdb') }}"
