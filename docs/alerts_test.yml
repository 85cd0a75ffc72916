# Each alert has a queue for which it fires, and one, calm, for which it must not.
rule_files: [alerts.yml]
tests:
  - name: demand counts replicas once, and works with workers, shareq stats or both
    interval: 1m
    input_series:
      - {series: 'shareq_stats_backlog{queue="workers", group="g", instance="a"}', values: '100'}
      - {series: 'shareq_stats_retry_backlog{queue="workers", group="g", instance="a"}', values: 20}
      - {series: 'shareq_timers_due{queue="workers", group="g", instance="a"}', values: 1}
      - {series: 'shareq_timers_leases{queue="workers", group="g", instance="a"}', values: 3}
      - {series: 'shareq_stats_backlog{queue="workers", group="g", instance="b"}', values: '100'}
      - {series: 'shareq_stats_retry_backlog{queue="workers", group="g", instance="b"}', values: 20}
      - {series: 'shareq_timers_due{queue="workers", group="g", instance="b"}', values: 2}
      - {series: 'shareq_timers_leases{queue="workers", group="g", instance="b"}', values: 1}
      - {series: 'shareq_gates_due{queue="workers", group="g", instance="b"}', values: 990}
      - {series: 'shareq_steps_running{queue="workers", group="g", instance="b"}', values: 10}
      - {series: 'shareq_stats_due_at_gates{queue="stats", group="g", instance="stats"}', values: 1000}
      - {series: 'shareq_stats_due_at_gates{queue="both", group="g", instance="stats"}', values: 1000}
      - {series: 'shareq_gates_due{queue="both", group="g", instance="a"}', values: 1000}
      - {series: 'shareq_stats_backlog{queue="stats", group="g", instance="stats"}', values: '100'}
      - {series: 'shareq_stats_retry_backlog{queue="stats", group="g", instance="stats"}', values: 20}
      - {series: 'shareq_stats_due_timers{queue="stats", group="g", instance="stats"}', values: 3}
      - {series: 'shareq_stats_leases{queue="stats", group="g", instance="stats"}', values: 4}
      - {series: 'shareq_stats_backlog{queue="both", group="g", instance="stats"}', values: '100'}
      - {series: 'shareq_stats_retry_backlog{queue="both", group="g", instance="stats"}', values: 20}
      - {series: 'shareq_stats_due_timers{queue="both", group="g", instance="stats"}', values: 3}
      - {series: 'shareq_stats_leases{queue="both", group="g", instance="stats"}', values: 4}
      - {series: 'shareq_stats_backlog{queue="both", group="g", instance="a"}', values: '100'}
      - {series: 'shareq_stats_retry_backlog{queue="both", group="g", instance="a"}', values: 20}
      - {series: 'shareq_timers_due{queue="both", group="g", instance="a"}', values: 3}
      - {series: 'shareq_timers_leases{queue="both", group="g", instance="a"}', values: 4}
      - {series: 'shareq_timers_due{queue="unreadable", group="g", instance="a"}', values: 0}
      - {series: 'shareq_timers_leases{queue="unreadable", group="g", instance="a"}', values: 0}
    promql_expr_test:
      - expr: queue_group:shareq_demand:jobs + 0
        exp_samples:
          - {labels: '{queue="workers", group="g"}', value: 1127}
          - {labels: '{queue="stats", group="g"}', value: 1127}
          - {labels: '{queue="both", group="g"}', value: 1127}

  - name: ShareqQueueStalled
    interval: 1m
    input_series:
      - {series: 'shareq_stats_backlog{queue="mail", group="g", instance="a"}', values: 5x30}
      - {series: 'shareq_stats_retry_backlog{queue="mail", group="g", instance="a"}', values: 0x30}
      - {series: 'shareq_timers_due{queue="mail", group="g", instance="a"}', values: 0x30}
      - {series: 'shareq_timers_leases{queue="mail", group="g", instance="a"}', values: 0x30}
      - {series: 'shareq_jobs_total{queue="mail", group="g", instance="a"}', values: 7x30}
      - {series: 'shareq_slots_busy{queue="mail", group="g", instance="a"}', values: 0x30}
      - {series: 'shareq_stats_backlog{queue="calm", group="g", instance="a"}', values: 5x30}
      - {series: 'shareq_stats_retry_backlog{queue="calm", group="g", instance="a"}', values: 0x30}
      - {series: 'shareq_timers_due{queue="calm", group="g", instance="a"}', values: 0x30}
      - {series: 'shareq_timers_leases{queue="calm", group="g", instance="a"}', values: 0x30}
      - {series: 'shareq_jobs_total{queue="calm", group="g", instance="a"}', values: 0+60x30}
      - {series: 'shareq_stats_backlog{queue="long-jobs", group="g", instance="a"}', values: 5x30}
      - {series: 'shareq_stats_retry_backlog{queue="long-jobs", group="g", instance="a"}', values: 0x30}
      - {series: 'shareq_timers_due{queue="long-jobs", group="g", instance="a"}', values: 0x30}
      - {series: 'shareq_timers_leases{queue="long-jobs", group="g", instance="a"}', values: 0x30}
      - {series: 'shareq_slots_busy{queue="long-jobs", group="g", instance="a"}', values: 1x30}
    alert_rule_test:
      - alertname: ShareqQueueStalled
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical, queue: mail, group: g}
            exp_annotations:
              summary: mail has jobs, and no worker runs any
              action: Start a worker if there is none; otherwise `shareq doctor` names the cause.

  - name: a paused queue has no demand but its leases, and only its own alert
    interval: 1m
    input_series:
      - {series: 'shareq_stats_paused{queue="mail", group="g", instance="a"}', values: 1x30}
      - {series: 'shareq_stats_paused_retention_used_ratio{queue="mail", group="g", instance="a"}', values: 0.6x30}
      - {series: 'shareq_stats_oldest_age_seconds{queue="mail", group="g", instance="a"}', values: 99999x30}
      - {series: 'shareq_stats_backlog{queue="mail", group="g", instance="a"}', values: 50x30}
      - {series: 'shareq_stats_retry_backlog{queue="mail", group="g", instance="a"}', values: 5x30}
      - {series: 'shareq_stats_due_timers{queue="mail", group="g", instance="a"}', values: 9x30}
      - {series: 'shareq_stats_leases{queue="mail", group="g", instance="a"}', values: 2x30}
      - {series: 'shareq_stats_paused{queue="calm", group="g", instance="a"}', values: 1x30}
      - {series: 'shareq_stats_paused_retention_used_ratio{queue="calm", group="g", instance="a"}', values: 0.4x30}
      - {series: 'shareq_stats_backlog{queue="calm", group="g", instance="a"}', values: 50x30}
      - {series: 'shareq_stats_retry_backlog{queue="calm", group="g", instance="a"}', values: 5x30}
      - {series: 'shareq_timers_due{queue="calm", group="g", instance="a"}', values: 9x30}
      - {series: 'shareq_timers_leases{queue="calm", group="g", instance="a"}', values: 0x30}
    promql_expr_test:
      - expr: queue_group:shareq_demand:jobs + 0
        eval_time: 30m
        exp_samples:
          - {labels: '{queue="mail", group="g"}', value: 2}
          - {labels: '{queue="calm", group="g"}', value: 0}
    alert_rule_test:
      - {alertname: ShareqQueueStalled, eval_time: 30m}
      - {alertname: ShareqOldestJobAging, eval_time: 30m}
      - alertname: ShareqPauseNearsRetention
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical, queue: mail, group: g}
            exp_annotations:
              summary: mail is paused, and its oldest job is past half of the retention
              action: Keep a worker running, resume it or raise retention.ms; `shareq doctor` says when the job would be deleted.

  - name: ShareqJobsDeleted
    interval: 1m
    input_series:
      - {series: 'shareq_stats_deleted_jobs_total{queue="mail", group="g", instance="a"}', values: 0x80 9x10}
      - {series: 'shareq_stats_deleted_jobs_total{queue="at-start", group="g", instance="a"}', values: _x80 9x10}
      - {series: 'shareq_stats_deleted_jobs_total{queue="calm", group="g", instance="a"}', values: 0x90}
      - {series: 'shareq_stats_deleted_jobs_total{queue="long-ago", group="g", instance="a"}', values: 9x90}
    alert_rule_test:
      - alertname: ShareqJobsDeleted
        eval_time: 90m
        exp_alerts:
          - exp_labels: {severity: critical, queue: mail, group: g}
            exp_annotations:
              summary: Retention has deleted unfinished jobs of mail
              action: Enqueue them again from their origin (the log has the offsets), and raise retention.ms and retention.bytes.
          - exp_labels: {severity: critical, queue: at-start, group: g}
            exp_annotations:
              summary: Retention has deleted unfinished jobs of at-start
              action: Enqueue them again from their origin (the log has the offsets), and raise retention.ms and retention.bytes.

  - name: ShareqWritesFailing
    interval: 1m
    input_series:
      - {series: 'shareq_write_failures_total{queue="mail", group="g", instance="a", target="timers"}', values: 0+60x30}
      - {series: 'shareq_write_failures_total{queue="calm", group="g", instance="a", target="timers"}', values: 0x27 3x2}
    alert_rule_test:
      - alertname: ShareqWritesFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical, queue: mail, group: g, target: timers}
            exp_annotations:
              summary: Workers of mail cannot write to timers
              action: The readiness probe gives the topic and the error; check its ACLs, in-sync replicas and max.message.bytes.

  - name: ShareqDeadLetterHookFailing
    interval: 1m
    input_series:
      - {series: 'shareq_dead_letter_hook_failures_total{queue="mail", group="g", instance="a"}', values: 0+6x30}
      - {series: 'shareq_dead_letter_hook_failures_total{queue="calm", group="g", instance="a"}', values: 0x27 3x2}
    alert_rule_test:
      - alertname: ShareqDeadLetterHookFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, queue: mail, group: g}
            exp_annotations:
              summary: HandleDeadLetter of mail keeps failing
              action: The log has its error; each call is repeated until it succeeds.

  - name: ShareqJobsWaitForKeys
    interval: 1m
    input_series:
      - {series: 'shareq_key_waits_total{queue="mail", group="g", instance="a"}', values: 0+1x30}
      - {series: 'shareq_key_waits_total{queue="calm", group="g", instance="a"}', values: 0x27 3x2}
    alert_rule_test:
      - alertname: ShareqJobsWaitForKeys
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical, queue: mail, group: g}
            exp_annotations:
              summary: Sealed jobs of mail wait for a key
              action: The worker's log says which key, and why it cannot be had.

  - name: ShareqWorkerNotReady
    interval: 1m
    input_series:
      - {series: 'shareq_worker_ready{queue="mail", group="g", instance="a"}', values: 0x30}
      - {series: 'shareq_worker_ready{queue="calm", group="g", instance="a"}', values: 1x28 0x1}
    alert_rule_test:
      - alertname: ShareqWorkerNotReady
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, queue: mail, group: g, instance: a}
            exp_annotations:
              summary: A worker of mail is not ready
              action: Its readiness probe and its log give the reason.

  - name: ShareqBacklogUnknown
    interval: 1m
    input_series:
      - {series: 'shareq_stats_up{queue="mail", group="g", instance="a"}', values: 0x30}
      - {series: 'shareq_stats_up{queue="gone", group="g", instance="a"}', values: 1x10 stale}
      - {series: 'shareq_stats_up{queue="calm", group="g", instance="a"}', values: 0x30}
      - {series: 'shareq_stats_up{queue="calm", group="g", instance="b"}', values: 1x30}
    alert_rule_test:
      - alertname: ShareqBacklogUnknown
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, queue: mail, group: g}
            exp_annotations:
              summary: Nothing reports the backlog of mail
              action: Check that the workers run and reach Kafka. If they scale to zero, run `shareq stats --listen`.
          - exp_labels: {severity: warning, queue: gone, group: g}
            exp_annotations:
              summary: Nothing reports the backlog of gone
              action: Check that the workers run and reach Kafka. If they scale to zero, run `shareq stats --listen`.

  - name: ShareqJobsLate
    interval: 1m
    input_series:
      - {series: 'shareq_job_wait_seconds_bucket{queue="mail", group="g", instance="a", le="600"}', values: 0x30}
      - {series: 'shareq_job_wait_seconds_bucket{queue="mail", group="g", instance="a", le="3600"}', values: 0+60x30}
      - {series: 'shareq_job_wait_seconds_bucket{queue="mail", group="g", instance="a", le="+Inf"}', values: 0+60x30}
      - {series: 'shareq_job_wait_seconds_bucket{queue="calm", group="g", instance="a", le="600"}', values: 0+60x30}
      - {series: 'shareq_job_wait_seconds_bucket{queue="calm", group="g", instance="a", le="3600"}', values: 0+60x30}
      - {series: 'shareq_job_wait_seconds_bucket{queue="calm", group="g", instance="a", le="+Inf"}', values: 0+60x30}
    alert_rule_test:
      - alertname: ShareqJobsLate
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, queue: mail, group: g}
            exp_annotations:
              summary: Jobs of mail start more than ten minutes late
              action: If the slots are all busy, add workers or raise Concurrency; otherwise run `shareq doctor`.

  - name: ShareqOldestJobAging
    interval: 1m
    input_series:
      - {series: 'shareq_stats_oldest_age_seconds{queue="mail", group="g", instance="a"}', values: 90000+60x30}
      - {series: 'shareq_stats_oldest_age_seconds{queue="calm", group="g", instance="a"}', values: 0+60x30}
    alert_rule_test:
      - alertname: ShareqOldestJobAging
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, queue: mail, group: g}
            exp_annotations:
              summary: A job has been in mail for more than a day
              action: Raise retention.ms before it deletes the job, then run `shareq doctor`.

  - name: ShareqJobsFailing
    interval: 1m
    input_series:
      - {series: 'shareq_jobs_total{queue="mail", group="g", instance="a", kind="email.send", outcome="failed"}', values: 0+60x30}
      - {series: 'shareq_jobs_total{queue="mail", group="g", instance="a", kind="email.send", outcome="succeeded"}', values: 0+60x30}
      - {series: 'shareq_jobs_total{queue="mail", group="g", instance="a", kind="email.send", outcome="snoozed"}', values: 0+6000x30}
      - {series: 'shareq_jobs_total{queue="calm", group="g", instance="a", kind="email.send", outcome="failed"}', values: 0+6x30}
      - {series: 'shareq_jobs_total{queue="calm", group="g", instance="a", kind="email.send", outcome="succeeded"}', values: 0+60x30}
    alert_rule_test:
      - alertname: ShareqJobsFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, queue: mail, group: g, kind: email.send}
            exp_annotations:
              summary: More than a quarter of the runs of email.send fail
              action: Fix the cause before their attempts run out; `shareq timers list` shows those that wait. For (unknown), deploy the missing handler.

  - name: ShareqDeadLetters
    interval: 1m
    input_series:
      - {series: 'shareq_dead_letters_total{queue="mail", group="g", instance="a", reason="exhausted"}', values: 0x25 1x4}
      - {series: 'shareq_dead_letters_total{queue="calm", group="g", instance="a", reason="exhausted"}', values: 4x30}
    alert_rule_test:
      - alertname: ShareqDeadLetters
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, queue: mail, group: g, reason: exhausted}
            exp_annotations:
              summary: 'Jobs of mail have failed for good: exhausted'
              action: Read them with `shareq dlq list`, fix the cause, then `shareq dlq replay`.

  - name: ShareqWindowFull
    interval: 1m
    input_series:
      - {series: 'shareq_stats_backlog{queue="mail", group="g", instance="a"}', values: 5x30}
      - {series: 'shareq_stats_retry_backlog{queue="mail", group="g", instance="a"}', values: 0x30}
      - {series: 'shareq_timers_due{queue="mail", group="g", instance="a"}', values: 0x30}
      - {series: 'shareq_timers_leases{queue="mail", group="g", instance="a"}', values: 0x30}
      - {series: 'shareq_stats_window_used_ratio{queue="mail", group="g", instance="a", topic="mail", partition="3"}', values: 1x30}
      - {series: 'shareq_slots{queue="mail", group="g", instance="a"}', values: 10x30}
      - {series: 'shareq_slots_busy{queue="mail", group="g", instance="a"}', values: 1x30}
      - {series: 'shareq_stats_backlog{queue="calm", group="g", instance="a"}', values: 50x30}
      - {series: 'shareq_stats_retry_backlog{queue="calm", group="g", instance="a"}', values: 0x30}
      - {series: 'shareq_timers_due{queue="calm", group="g", instance="a"}', values: 0x30}
      - {series: 'shareq_timers_leases{queue="calm", group="g", instance="a"}', values: 0x30}
      - {series: 'shareq_stats_window_used_ratio{queue="calm", group="g", instance="a", topic="calm", partition="3"}', values: 1x30}
      - {series: 'shareq_slots{queue="calm", group="g", instance="a"}', values: 10x30}
      - {series: 'shareq_slots_busy{queue="calm", group="g", instance="a"}', values: 10x30}
      - {series: 'shareq_stats_backlog{queue="none-waits", group="g", instance="a"}', values: 5x30}
      - {series: 'shareq_stats_retry_backlog{queue="none-waits", group="g", instance="a"}', values: 0x30}
      - {series: 'shareq_timers_due{queue="none-waits", group="g", instance="a"}', values: 0x30}
      - {series: 'shareq_timers_leases{queue="none-waits", group="g", instance="a"}', values: 0x30}
      - {series: 'shareq_stats_window_used_ratio{queue="none-waits", group="g", instance="a", topic="none-waits", partition="3"}', values: 1x30}
      - {series: 'shareq_slots{queue="none-waits", group="g", instance="a"}', values: 10x30}
      - {series: 'shareq_slots_busy{queue="none-waits", group="g", instance="a"}', values: 5x30}
    alert_rule_test:
      - alertname: ShareqWindowFull
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, queue: mail, group: g, topic: mail, partition: '3'}
            exp_annotations:
              summary: Partition 3 of mail holds jobs back while slots are free
              action: '`shareq doctor` names the job that blocks it. Turn timers on, add partitions, or raise share.partition.max.record.locks.'

  - name: ShareqHandlersStuck
    interval: 1m
    input_series:
      - {series: 'shareq_slots_stuck{queue="mail", group="g", instance="a"}', values: 1x30}
      - {series: 'shareq_slots_stuck{queue="calm", group="g", instance="a"}', values: 0x30}
    alert_rule_test:
      - alertname: ShareqHandlersStuck
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, queue: mail, group: g, instance: a}
            exp_annotations:
              summary: Handlers of mail ignore their context and keep their slots
              action: The log names the jobs. Restart the worker, and make their handler return when its context ends.

  - name: ShareqLocksLost
    interval: 1m
    input_series:
      - {series: 'shareq_locks_lost_total{queue="mail", group="g", instance="a"}', values: 0+60x30}
      - {series: 'shareq_locks_lost_total{queue="calm", group="g", instance="a"}', values: 0x26 50x3}
    alert_rule_test:
      - alertname: ShareqLocksLost
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, queue: mail, group: g}
            exp_annotations:
              summary: Workers of mail keep losing jobs, which then run again
              action: Look for restarting brokers, dropped connections and workers that are short of CPU.

  - name: ShareqTimersLate
    interval: 1m
    input_series:
      - {series: 'shareq_timer_lateness_seconds_bucket{queue="mail", group="g", instance="a", le="30"}', values: 0x30}
      - {series: 'shareq_timer_lateness_seconds_bucket{queue="mail", group="g", instance="a", le="3600"}', values: 0+60x30}
      - {series: 'shareq_timer_lateness_seconds_bucket{queue="mail", group="g", instance="a", le="+Inf"}', values: 0+60x30}
      - {series: 'shareq_timer_lateness_seconds_bucket{queue="calm", group="g", instance="a", le="30"}', values: 0+60x30}
      - {series: 'shareq_timer_lateness_seconds_bucket{queue="calm", group="g", instance="a", le="3600"}', values: 0+60x30}
      - {series: 'shareq_timer_lateness_seconds_bucket{queue="calm", group="g", instance="a", le="+Inf"}', values: 0+60x30}
      - {series: 'shareq_timer_lateness_seconds_bucket{queue="busy", group="g", instance="a", le="30"}', values: 0x30}
      - {series: 'shareq_timer_lateness_seconds_bucket{queue="busy", group="g", instance="a", le="3600"}', values: 0+60x30}
      - {series: 'shareq_timer_lateness_seconds_bucket{queue="busy", group="g", instance="a", le="+Inf"}', values: 0+60x30}
      - {series: 'shareq_slots_busy{queue="busy", group="g", instance="a"}', values: 10x30}
      - {series: 'shareq_slots{queue="busy", group="g", instance="a"}', values: 10x30}
      - {series: 'shareq_slots_busy{queue="mail", group="g", instance="a"}', values: 2x30}
      - {series: 'shareq_slots{queue="mail", group="g", instance="a"}', values: 10x30}
    alert_rule_test:
      - alertname: ShareqTimersLate
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, queue: mail, group: g}
            exp_annotations:
              summary: Retries and delayed jobs of mail come back more than 30 s late
              action: Look for workers that keep restarting or are full of another queue's jobs, and run `shareq doctor`.

  - name: ShareqGateBlocked
    interval: 1m
    input_series:
      - {series: 'shareq_gate_longest_hold_seconds{queue="mail", group="g", instance="a", type="ordered", rule="(none)"}', values: 3000+60x30}
      - {series: 'shareq_gate_longest_hold_seconds{queue="calm", group="g", instance="a", type="rate", rule="api"}', values: 3000x30}
      - {series: 'shareq_gate_longest_hold_seconds{queue="paused", group="g", instance="a", type="rate", rule="api"}', values: 3000+60x30}
      - {series: 'shareq_stats_paused{queue="paused", group="g", instance="a"}', values: 1x30}
    alert_rule_test:
      - alertname: ShareqGateBlocked
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, queue: mail, group: g, type: ordered, rule: (none)}
            exp_annotations:
              summary: A job of mail has kept others out of a gate for over an hour
              action: '`shareq gates` names it. If it is not running, delayed or backing off, `shareq doctor --fix` sends it again.'

  - name: The outbox
    interval: 1m
    input_series:
      - {series: 'shareq_outbox_oldest_row_age_seconds{job="shop", instance="a"}', values: 0+60x30}
      - {series: 'shareq_outbox_oldest_row_age_seconds{job="calm", instance="a"}', values: 1x30}
      - {series: 'shareq_outbox_rows{job="shop", instance="a", state="refused"}', values: 1x30}
      - {series: 'shareq_outbox_rows{job="calm", instance="a", state="refused"}', values: 0x30}
      - {series: 'shareq_outbox_rows{job="calm", instance="a", state="waiting"}', values: 9x30}
    alert_rule_test:
      - alertname: ShareqOutboxLate
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical, job: shop}
            exp_annotations:
              summary: A job has been in the outbox of shop for over a minute
              action: The relay's log names a topic that is missing or denied. If it is silent, look for a transaction that locks rows of shareq_outbox.
      - alertname: ShareqOutboxRowsRefused
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: shop}
            exp_annotations:
              summary: Jobs in the outbox of shop are set aside, and will not run
              action: The column `refused` of shareq_outbox says why. Fix that and set it to NULL, or delete the row.

  - name: an alert stays when its reporters are gone, and ends when they are back with good news
    interval: 1m
    input_series:
      - {series: 'shareq_stats_up{queue="mail", group="g"}', values: 1x30 stale _x120 1x20}
      - {series: 'shareq_stats_backlog{queue="mail", group="g"}', values: 5x30 stale _x120 0x20}
      - {series: 'shareq_stats_retry_backlog{queue="mail", group="g"}', values: 0x30 stale _x120 0x20}
      - {series: 'shareq_stats_due_timers{queue="mail", group="g"}', values: 0x30 stale _x120 0x20}
      - {series: 'shareq_stats_leases{queue="mail", group="g"}', values: 0x30 stale _x120 0x20}
      - {series: 'shareq_stats_oldest_age_seconds{queue="mail", group="g"}', values: 90000x30 stale _x120 0x20}
      - {series: 'shareq_stats_paused_retention_used_ratio{queue="mail", group="g"}', values: 0.6x30 stale _x120 0x20}
      - {series: 'shareq_gate_longest_hold_seconds{queue="mail", group="g", type="rate", rule="api"}', values: 4000x30 stale _x120 0x20}
      - {series: 'shareq_outbox_oldest_row_age_seconds{job="shop"}', values: 90x30 stale _x120 0x20}
      - {series: 'shareq_outbox_rows{job="shop", state="refused"}', values: 1x30 stale _x120 0x20}
      - {series: 'shareq_outbox_failures_total{job="shop"}', values: 0x30 stale _x120 0x20}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 2h20m
        exp_samples:
          - {labels: '{alertname="ShareqBacklogUnknown"}', value: 1}
          - {labels: '{alertname="ShareqQueueStalled"}', value: 1}
          - {labels: '{alertname="ShareqOldestJobAging"}', value: 1}
          - {labels: '{alertname="ShareqPauseNearsRetention"}', value: 1}
          - {labels: '{alertname="ShareqGateBlocked"}', value: 1}
          - {labels: '{alertname="ShareqOutboxUnknown"}', value: 1}
          - {labels: '{alertname="ShareqOutboxLate"}', value: 1}
          - {labels: '{alertname="ShareqOutboxRowsRefused"}', value: 1}
      - {expr: ALERTS, eval_time: 2h40m}

  - name: ShareqQueueUnhealthy
    interval: 1m
    input_series:
      - {series: 'shareq_stats_findings{queue="mail", group="g", severity="warning", harm="Jobs are failing"}', values: 1x30}
      - {series: 'shareq_stats_findings{queue="mail", group="g", severity="warning", harm="Partly paused"}', values: 1x30}
      - {series: 'shareq_stats_findings{queue="brief", group="g", severity="warning", harm="Behind"}', values: _x19 1x10}
    alert_rule_test:
      - alertname: ShareqQueueUnhealthy
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, queue: mail, group: g, harm: Jobs are failing}
            exp_annotations:
              summary: "mail: Jobs are failing"
              action: "`shareq doctor` has the details, and the web interface links to the jobs."

  - name: ShareqOutboxUnknown
    interval: 1m
    input_series:
      - {series: 'shareq_outbox_failures_total{job="no-database", instance="a"}', values: 0+1x30}
      - {series: 'shareq_outbox_failures_total{job="calm", instance="a"}', values: 0x10 stale}
      - {series: 'shareq_outbox_failures_total{job="calm", instance="b"}', values: 0x30}
      - {series: 'shareq_outbox_oldest_row_age_seconds{job="calm", instance="b"}', values: 0x30}
    alert_rule_test:
      - alertname: ShareqOutboxUnknown
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical, job: no-database}
            exp_annotations:
              summary: Nothing reports on the outbox of no-database
              action: Check that a relay runs and reaches its database. Without one, the outbox's jobs are not enqueued.

  - name: what a worker counted before its first scrape is told, also if it is gone soon after
    interval: 1m
    input_series:
      - {series: 'shareq_stats_deleted_jobs_total{queue="mail", group="g"}', values: _x80 9 stale}
      - {series: 'shareq_dead_letters_total{queue="mail", group="g", reason="crashed"}', values: _x80 1 stale}
      - {series: 'shareq_dead_letters_total{queue="missed-a-scrape", group="g", reason="crashed"}', values: 1x74 stale 1x20}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 90m
        exp_samples:
          - {labels: '{alertname="ShareqJobsDeleted"}', value: 1}
          - {labels: '{alertname="ShareqDeadLetters"}', value: 1}
