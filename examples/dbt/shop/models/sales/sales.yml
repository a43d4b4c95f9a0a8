models:
  - name: orders
    description: One row for each order, with what was paid for it.
    columns:
      - {name: order_id, data_tests: [unique, not_null]}
      - name: amount
        data_tests:
          - not_null:
              config: {severity: warn}
  - name: customers
    columns:
      - {name: customer_id, data_tests: [unique]}
      - {name: country, data_tests: [not_null]}
  - name: customer_value
    columns:
      - {name: customer_id, data_tests: [unique]}
  - name: daily_revenue
    columns:
      - {name: day, data_tests: [unique]}

unit_tests:
  - name: returns_are_no_revenue
    model: customer_value
    given:
      - input: ref('customers')
        rows: [{customer_id: 1}]
      - input: ref('orders')
        rows:
          - {customer_id: 1, status: delivered, amount: 10}
          - {customer_id: 1, status: returned, amount: 5}
    expect:
      rows: [{customer_id: 1, revenue: 10}]

exposures:
  - name: revenue_dashboard
    type: dashboard
    owner: {name: Finance}
    depends_on: [ref('daily_revenue'), ref('revenue_by_country')]
