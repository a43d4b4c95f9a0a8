models:
  - name: daily_visits
    columns:
      - {name: day, data_tests: [unique, not_null]}
  - name: popular_pages
    columns:
      - {name: page, data_tests: [unique]}
