description: Every job of the soak. It tells the witness when it starts, and with which code it ends.
image: localhost:5000/busybox:1
labels: {test: NAME-OF-THE-BED}
params: {work: "true"}
interruption-retries: 20
retry-delay: 0
stop-grace: 1s
env:
  - {name: WORK, value: "${{ params.work }}"}
  - {name: WITNESS, value: "${{ vars.witness }}"}
  - {name: MASKED, value: "${{ vars.masked }}"}
  - {name: AWKWARD, value: "$(WORK) $$HOME `id` \\n 'é' \"*\""}
  - {name: PASSWORD, valueFrom: {secretKeyRef: {name: warehouse, key: password}}}
script: |
  tell() { echo "$1 $DATATASK_RUN_ID $DATATASK_STEP $DATATASK_ATTEMPT" | nc $WITNESS; }
  report() { printf '%s%s\n' "$DATATASK_REPORT_PREFIX" "$1"; }
  tell start
  printf '%s\n' "$AWKWARD"
  echo "a password of ${#PASSWORD}: $([ "$MASKED" = false ] || echo "$PASSWORD")"
  for line in $(seq 20); do echo "$line"; usleep 30000; done
  code=0
  (eval "$WORK") || code=$?
  usleep 300000 # containerd may drop what is written just before an exit
  tell "$code"
  exit "$code"
