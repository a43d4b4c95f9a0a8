version: 2

sources:
  - name: tracking
    tables:
      - name: events
        config:
          meta:
            external_location: data/events.csv
        columns:
          - name: event_id
            data_tests: [unique]
          - name: user_id
            data_tests: [not_null]
