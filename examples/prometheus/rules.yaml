# Alerting rules for `datatask serve`, scraped as the job `datatask`.
# Every replica reports the same values from the store, so those rules take the `max`.
groups:
  - name: datatask-servers
    rules:
      - alert: DataTaskDown
        expr: absent(up{job="datatask"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "No DataTask server answers"}
      - alert: DataTaskCommitsFailing
        expr: datatask_commits_failing == 1
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} cannot write to its store, and launches nothing"}
      - alert: DataTaskStoreUnread
        expr: time() - datatask_store_read_timestamp_seconds > 600
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} cannot read its store, so its gauges are old"}

  - name: datatask-work
    rules:
      - alert: DataTaskTargetFailing
        expr: max by (target) (datatask_target_failing unless datatask_target_paused == 1) == 1
        labels: {severity: warning}
        annotations: {summary: "The last run of {{ $labels.target }} failed"}
      - alert: DataTaskTargetLate
        expr: max by (target) (datatask_target_late) == 1
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.target }} is past its deadline"}
      # Change the age to suit your rarest schedule. A target that never succeeded has the time 0.
      - alert: DataTaskNoRecentSuccess
        expr: >-
          time() - max by (target) (
            datatask_target_last_success_timestamp_seconds > 0 unless datatask_target_paused == 1
          ) > 2 * 86400
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.target }} has no success for the last two days"}
      - alert: DataTaskDatasetStale
        expr: max by (dataset) (datatask_dataset_stale) == 1
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.dataset }} is past its max-age"}
      - alert: DataTaskPoolFull
        expr: max by (pool) (datatask_pool_used_slots >= (datatask_pool_slots > 0))
        for: 2h
        labels: {severity: info}
        annotations: {summary: "The pool {{ $labels.pool }} has been full for two hours"}
      - alert: DataTaskScheduleBroken
        expr: max(datatask_broken_schedules) > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "A schedule or trigger cannot start its runs; see `datatask doctor`"}
      - alert: DataTaskRunStranded
        expr: max(datatask_stranded_runs) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "A run has no engine; see `datatask doctor`"}
      - alert: DataTaskSubscriptionStuck
        expr: max(datatask_stuck_subscriptions) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Alerts or events are not being delivered; see `datatask doctor`"}
