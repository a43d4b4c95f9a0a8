schedule: "* * * * *"
overlap: allow
catch-up: all
tasks:
  - {name: land, task: job}
  - {name: hang, task: job, params: {work: sleep 3600}, timeout: 2s, allow-failure: true}
  - name: missing
    allow-failure: true
    interruption-retries: 20
    manifest: {name: missing, image: "localhost:5000/missing:1", image-pull-policy: Never, labels: {test: NAME-OF-THE-BED}}
