schedule: 30 3 * * *
labels: {team: crm}
tasks:
  - name: load
    pipeline: lib/load-table
    for-each: [customers, visits]
    params: {table: "${{ item }}"}
    produces: [raw.customers, raw.visits]
