sources:
  - name: raw
    description: Files that another job drops in the landing folder.
    config:
      meta:
        external_location: "{{ env_var('LANDING', 'landing') }}/{name}.csv"
    tables:
      - name: customers
      - name: orders
        config:
          loaded_at_field: ordered_at
          freshness:
            warn_after: {count: 1, period: day}
        columns:
          - {name: order_id, data_tests: [unique]}
      - name: payments
      - name: visits
        config:
          loaded_at_field: visited_at
          freshness:
            warn_after: {count: 1, period: day}
