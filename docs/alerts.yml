# Prometheus rules for shareq. Test them with: promtool test rules docs/alerts_test.yml
# If one Prometheus watches several Kafka clusters, add the label that tells them apart to each `by` and `on`.
#
# An alert about a queue's state would clear when its reporters are gone, which is no good news. So the last
# part of each keeps it firing until its figure is reported again.
groups:
  - name: shareq
    rules:
      # The figure to autoscale on: jobs that are running or could run now, which in a paused queue
      # are the leases. Absent if the backlog is unknown. The figures of gates and steps are 0 where they are
      # missing, as in a deploy from a release without them.
      - record: queue_group:shareq_demand:jobs
        expr: |
          (max by (queue, group) (shareq_stats_leases) or sum by (queue, group) (shareq_timers_leases + (shareq_steps_running or 0 * shareq_timers_leases)))
          and max by (queue, group) (shareq_stats_paused) == 1
          or
          max by (queue, group) (shareq_stats_backlog + shareq_stats_retry_backlog)
          + (
              max by (queue, group) (shareq_stats_due_timers + shareq_stats_leases + (shareq_stats_due_at_gates or 0 * shareq_stats_leases))
            or
              sum by (queue, group) (shareq_timers_due + shareq_timers_leases + (shareq_gates_due or 0 * shareq_timers_leases) + (shareq_steps_running or 0 * shareq_timers_leases))
          )

      # When each queue and outbox was last reported. Each rule carries its own value on, for 30 days.
      - record: queue_group:shareq_last_report:timestamp_seconds
        expr: |
          max by (queue, group) (timestamp(shareq_stats_up))
          or last_over_time(queue_group:shareq_last_report:timestamp_seconds[1d]) > time() - 30 * 86400

      - record: job:shareq_outbox_last_report:timestamp_seconds
        expr: |
          max by (job) (timestamp(shareq_outbox_failures_total))
          or last_over_time(job:shareq_outbox_last_report:timestamp_seconds[1d]) > time() - 30 * 86400

      - alert: ShareqQueueStalled
        expr: |
          queue_group:shareq_demand:jobs > 0
          unless sum by (queue, group) (rate(shareq_jobs_total[5m])) > 0
          unless sum by (queue, group) (shareq_slots_busy) > 0
          unless max by (queue, group) (shareq_stats_paused) == 1
          or
          max by (queue, group) (ALERTS{alertname="ShareqQueueStalled", alertstate="firing"})
          and on (queue, group) queue_group:shareq_last_report:timestamp_seconds
          unless on (queue, group) queue_group:shareq_demand:jobs
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.queue }} has jobs, and no worker runs any"
          action: Start a worker if there is none; otherwise `shareq doctor` names the cause.

      # What the doctor and the web interface say of the jobs. Pauses are someone's choice, and deaths have an alert of their own.
      - alert: ShareqQueueUnhealthy # needs `shareq stats --listen`
        expr: |
          max by (queue, group, harm) (shareq_stats_findings{harm!~"Paused|Partly paused|Jobs have died"}) > 0
          or
          max by (queue, group, harm) (ALERTS{alertname="ShareqQueueUnhealthy", alertstate="firing"})
          and on (queue, group) queue_group:shareq_last_report:timestamp_seconds
          unless on (queue, group) shareq_stats_workers
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.queue }}: {{ $labels.harm }}"
          action: "`shareq doctor` has the details, and the web interface links to the jobs."

      - alert: ShareqJobsDeleted
        # The second half catches what a worker found before its first scrape.
        expr: |
          max by (queue, group) (
              increase(shareq_stats_deleted_jobs_total[1h]) > 0
            or
              (max_over_time(shareq_stats_deleted_jobs_total[1h]) > 0 unless last_over_time(shareq_stats_deleted_jobs_total[1h] offset 1h))
          )
        labels: {severity: critical}
        annotations:
          summary: "Retention has deleted unfinished jobs of {{ $labels.queue }}"
          action: Enqueue them again from their origin (the log has the offsets), and raise retention.ms and retention.bytes.

      - alert: ShareqWritesFailing
        expr: sum by (queue, group, target) (rate(shareq_write_failures_total[2m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Workers of {{ $labels.queue }} cannot write to {{ $labels.target }}"
          action: The readiness probe gives the topic and the error; check its ACLs, in-sync replicas and max.message.bytes.

      - alert: ShareqDeadLetterHookFailing
        expr: sum by (queue, group) (rate(shareq_dead_letter_hook_failures_total[2m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "HandleDeadLetter of {{ $labels.queue }} keeps failing"
          action: The log has its error; each call is repeated until it succeeds.

      - alert: ShareqJobsWaitForKeys
        expr: sum by (queue, group) (rate(shareq_key_waits_total[3m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Sealed jobs of {{ $labels.queue }} wait for a key"
          action: The worker's log says which key, and why it cannot be had.

      - alert: ShareqWorkerNotReady
        expr: shareq_worker_ready == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A worker of {{ $labels.queue }} is not ready"
          action: Its readiness probe and its log give the reason.

      - alert: ShareqBacklogUnknown
        expr: queue_group:shareq_last_report:timestamp_seconds unless max by (queue, group) (shareq_stats_up) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Nothing reports the backlog of {{ $labels.queue }}"
          action: Check that the workers run and reach Kafka. If they scale to zero, run `shareq stats --listen`.

      - alert: ShareqJobsLate
        expr: histogram_quantile(0.95, sum by (queue, group, le) (rate(shareq_job_wait_seconds_bucket[5m]))) > 600
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Jobs of {{ $labels.queue }} start more than ten minutes late"
          action: If the slots are all busy, add workers or raise Concurrency; otherwise run `shareq doctor`.

      - alert: ShareqOldestJobAging # needs `shareq stats --listen`
        expr: |
          max by (queue, group) (shareq_stats_oldest_age_seconds) > 86400 unless max by (queue, group) (shareq_stats_paused) == 1
          or
          max by (queue, group) (ALERTS{alertname="ShareqOldestJobAging", alertstate="firing"})
          and on (queue, group) queue_group:shareq_last_report:timestamp_seconds
          unless on (queue, group) shareq_stats_oldest_age_seconds
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A job has been in {{ $labels.queue }} for more than a day"
          action: Raise retention.ms before it deletes the job, then run `shareq doctor`.

      - alert: ShareqPauseNearsRetention
        expr: |
          max by (queue, group) (shareq_stats_paused_retention_used_ratio) > 0.5
          or
          max by (queue, group) (ALERTS{alertname="ShareqPauseNearsRetention", alertstate="firing"})
          and on (queue, group) queue_group:shareq_last_report:timestamp_seconds
          unless on (queue, group) shareq_stats_paused_retention_used_ratio
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.queue }} is paused, and its oldest job is past half of the retention"
          action: Keep a worker running, resume it or raise retention.ms; `shareq doctor` says when the job would be deleted.

      - alert: ShareqJobsFailing
        expr: |
          sum by (queue, group, kind) (rate(shareq_jobs_total{outcome="failed"}[5m]))
          / sum by (queue, group, kind) (rate(shareq_jobs_total{outcome=~"succeeded|failed|rejected"}[5m])) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "More than a quarter of the runs of {{ $labels.kind }} fail"
          action: Fix the cause before their attempts run out; `shareq timers list` shows those that wait. For (unknown), deploy the missing handler.

      - alert: ShareqDeadLetters
        # The second half catches what a worker counted before its first scrape.
        expr: |
          sum by (queue, group, reason) (
              increase(shareq_dead_letters_total[15m]) > 0
            or
              (max_over_time(shareq_dead_letters_total[15m]) > 0 unless last_over_time(shareq_dead_letters_total[1h] offset 15m))
          )
        labels: {severity: warning}
        annotations:
          summary: "Jobs of {{ $labels.queue }} have failed for good: {{ $labels.reason }}"
          action: Read them with `shareq dlq list`, fix the cause, then `shareq dlq replay`.

      - alert: ShareqWindowFull
        expr: |
          max by (queue, group, topic, partition) (shareq_stats_window_used_ratio) > 0.95
          and on (queue, group) sum by (queue, group) (shareq_slots_busy) / sum by (queue, group) (shareq_slots) < 0.8
          and on (queue, group) queue_group:shareq_demand:jobs > sum by (queue, group) (shareq_slots_busy)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Partition {{ $labels.partition }} of {{ $labels.topic }} holds jobs back while slots are free"
          action: "`shareq doctor` names the job that blocks it. Turn timers on, add partitions, or raise share.partition.max.record.locks."

      - alert: ShareqHandlersStuck
        expr: shareq_slots_stuck > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Handlers of {{ $labels.queue }} ignore their context and keep their slots"
          action: The log names the jobs. Restart the worker, and make their handler return when its context ends.

      - alert: ShareqLocksLost
        expr: sum by (queue, group) (rate(shareq_locks_lost_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Workers of {{ $labels.queue }} keep losing jobs, which then run again"
          action: Look for restarting brokers, dropped connections and workers that are short of CPU.

      - alert: ShareqTimersLate
        # Due timers wait for free slots, and ShareqJobsLate tells of workers that are too busy.
        expr: |
          histogram_quantile(0.95, sum by (queue, group, le) (rate(shareq_timer_lateness_seconds_bucket[5m]))) > 30
          unless sum by (queue, group) (avg_over_time(shareq_slots_busy[5m])) / sum by (queue, group) (shareq_slots) > 0.8
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Retries and delayed jobs of {{ $labels.queue }} come back more than 30 s late"
          action: Look for workers that keep restarting or are full of another queue's jobs, and run `shareq doctor`.

      - alert: ShareqGateBlocked
        expr: |
          max by (queue, group, type, rule) (shareq_gate_longest_hold_seconds) > 3600
          unless on (queue, group) max by (queue, group) (shareq_stats_paused) == 1
          or
          max by (queue, group, type, rule) (ALERTS{alertname="ShareqGateBlocked", alertstate="firing"})
          and on (queue, group) queue_group:shareq_last_report:timestamp_seconds
          unless on (queue, group) shareq_gate_longest_hold_seconds
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A job of {{ $labels.queue }} has kept others out of a gate for over an hour"
          action: "`shareq gates` names it. If it is not running, delayed or backing off, `shareq doctor --fix` sends it again."

      - alert: ShareqOutboxUnknown
        expr: job:shareq_outbox_last_report:timestamp_seconds unless on (job) shareq_outbox_oldest_row_age_seconds
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Nothing reports on the outbox of {{ $labels.job }}"
          action: Check that a relay runs and reaches its database. Without one, the outbox's jobs are not enqueued.

      - alert: ShareqOutboxLate
        expr: |
          max by (job) (shareq_outbox_oldest_row_age_seconds) > 60
          or
          max by (job) (ALERTS{alertname="ShareqOutboxLate", alertstate="firing"})
          and on (job) job:shareq_outbox_last_report:timestamp_seconds
          unless on (job) shareq_outbox_oldest_row_age_seconds
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "A job has been in the outbox of {{ $labels.job }} for over a minute"
          action: "The relay's log names a topic that is missing or denied. If it is silent, look for a transaction that locks rows of shareq_outbox."

      - alert: ShareqOutboxRowsRefused
        expr: |
          max by (job) (shareq_outbox_rows{state="refused"}) > 0
          or
          max by (job) (ALERTS{alertname="ShareqOutboxRowsRefused", alertstate="firing"})
          and on (job) job:shareq_outbox_last_report:timestamp_seconds
          unless on (job) shareq_outbox_rows
        labels: {severity: warning}
        annotations:
          summary: "Jobs in the outbox of {{ $labels.job }} are set aside, and will not run"
          action: "The column `refused` of shareq_outbox says why. Fix that and set it to NULL, or delete the row."
