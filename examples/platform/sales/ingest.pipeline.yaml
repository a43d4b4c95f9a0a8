schedule: 0 2 * * *
labels: {team: sales}
tasks:
  - name: load
    pipeline: lib/load-table
    for-each: [orders, payments]
    params: {table: "${{ item }}"}
    produces: [raw.orders, raw.payments]
