models:
  - name: stg_customers
    columns:
      - {name: customer_id, data_tests: [unique, not_null]}
  - name: stg_orders
    columns:
      - name: status
        data_tests:
          - accepted_values:
              arguments: {values: [placed, shipped, delivered, returned]}
  - name: stg_payments
    columns:
      - {name: payment_id, data_tests: [unique]}
      - name: method
        data_tests:
          - relationships:
              arguments: {to: ref('payment_methods'), field: method}
  - name: stg_visits
    columns:
      - {name: visit_id, data_tests: [unique]}
