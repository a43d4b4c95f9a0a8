tasks:
  - name: arrive
    task: job
    params: {work: '[ "$DATATASK_ATTEMPT" -gt 1 ] || exit 75'}
    poll: {every: 1s}
  - name: land
    task: job
    after: [arrive]
    params: {work: '[ "$DATATASK_ATTEMPT" -gt 1 ]'}
    retries: 1
