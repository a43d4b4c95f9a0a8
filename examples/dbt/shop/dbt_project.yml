name: shop
profile: shop

vars:
  popular_from: 2

models:
  shop:
    +materialized: table
    staging:
      +materialized: view
