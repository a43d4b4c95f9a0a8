env: dev
pools: {warehouse: 1}                # DuckDB takes one writer
vars: {git: "https://git.example.com/data", branch: dev}
environments:
  dev: {executor: docker, schedules: false}
  prod:
    executor: kubernetes
    url: https://jobs.example.com
    vars: {branch: main}
    notify: [{url: {env: CHAT_URL}, format: slack}]
