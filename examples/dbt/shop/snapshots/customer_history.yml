snapshots:
  - name: customer_history
    relation: ref('stg_customers')
    config: {unique_key: customer_id, strategy: timestamp, updated_at: updated_at}
