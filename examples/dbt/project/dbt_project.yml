name: sessions
profile: sessions

models:
  sessions:
    +materialized: table
