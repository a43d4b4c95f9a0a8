schedule: "* * * * *"
overlap: allow
catch-up: all
tasks:
  - {name: load, pipeline: load-table, for-each: [orders, payments]}
