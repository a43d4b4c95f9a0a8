triggers: [{dataset: main.revenue}]
overlap: allow
tasks:
  - {name: sign-off, approval: {message: Export?}}
  - {name: export, task: job, after: [sign-off], pool: warehouse}
