# Alert rules for Prometheus. Scrape each cluster as a job of its own.
groups:
  - name: kasen-cluster
    rules:
      - alert: KasenNodeDown
        expr: up == 0 and on (job, instance) present_over_time(kasen_quorum_term[1d])
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: '{{ $labels.instance }} does not answer'
          description: 'Start it. If it is gone for good, remove it with `kasen cluster decommission`.'
      - alert: KasenNoQuorum
        expr: kasen_quorum_leader == -1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: '{{ $labels.instance }} is in touch with no quorum'
          description: Nothing can fail over. Bring back a majority of the voters, or the network between them.
      - alert: KasenPartitionsOffline
        expr: max by (job) (kasen_offline_partitions) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: '{{ $value }} partitions cannot be read or written'
          description: '`kasen cluster status` names them, and the brokers that hold them.'
      - alert: KasenPartitionsRefuseWrites
        expr: max by (job) (kasen_under_min_isr_partitions) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: '{{ $value }} partitions refuse writes with acks=all'
          description: Bring back the brokers or disks that hold their replicas.
      - alert: KasenUnderReplicated
        expr: sum by (job) (max by (job, topic, partition) (kafka_topic_partition_under_replicated_partition)) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: '{{ $value }} partitions have a replica that is down or behind'
          description: '`kasen cluster status` names the broker.'
      - alert: KasenDamagedLog
        expr: kasen_offline_replicas + kasen_unloadable_group_partitions + kasen_unloadable_transaction_partitions > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: '{{ $labels.instance }} has a disk or a log that it cannot use'
          description: The node's log says which, and why.
      - alert: KasenUnsteady
        expr: sum by (job) (increase(kasen_fencings_total[30m])) > 3 or max by (job) (delta(kasen_quorum_term[30m])) > 6
        labels: { severity: warning }
        annotations:
          summary: Brokers keep being fenced, or the quorum keeps electing
          description: Look at the network, and at the nodes' CPU and disks. The controller's log gives each cause.
      - alert: KasenMoveDoesNotEnd
        expr: max by (job) (kasen_balancer_moving_partitions) > 0
        for: 12h
        labels: { severity: warning }
        annotations:
          summary: The balancer has been moving partitions for hours
          description: 'A move cannot catch up, or its broker is down: see `kasen cluster balance`.'
      - alert: KasenSeriesOmitted
        expr: kasen_omitted_series > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.instance }} leaves {{ $value }} series out of its metrics'
          description: Raise monitor.max.series, or delete topics and groups that are no longer used.
  - name: kasen-storage
    rules:
      - alert: KasenDiskFilling
        expr: kasen_disk_full_in_seconds < 6 * 3600
        for: 15m
        labels: { severity: critical }
        annotations:
          summary: '{{ $labels.path }} on {{ $labels.instance }} is full in {{ $value | humanizeDuration }}'
          description: Lower the retention of the topics that grow most, tier them, or add a disk.
      - alert: KasenDiskAlmostFull
        expr: kasen_disk_free_bytes / kasen_disk_total_bytes < 0.1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.path }} on {{ $labels.instance }} has {{ $value | humanizePercentage }} free'
          description: Free space on the volume, or add a disk or a broker.
      - alert: KasenUploadsStalled
        expr: kasen_findings{kind="uploads_stalled"} > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: '{{ $labels.instance }} cannot upload to the object store'
          description: 'Its disks fill until it can. `kasen cluster status` quotes the store''s answer.'
  - name: kasen-consumers
    rules:
      - alert: KasenGroupStuck
        expr: kasen_findings{kind="group_stuck"} > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: '{{ $value }} groups with members no longer advance'
          description: '`kasen cluster status` names them, and the offsets.'
      - alert: KasenGroupStruggles
        expr: kasen_findings{kind=~"group_falling_behind|rebalance_storm"} > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: '{{ $value }} groups have the finding {{ $labels.kind }}'
          description: '`kasen cluster status` names them, with a remedy.'
      - alert: KasenUnreadRecordsExpire
        expr: kasen_findings{kind=~"unread_records_expiring|unread_records_deleted"} > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: 'Retention deletes records that {{ $value }} groups have not read'
          description: '`kasen cluster status` gives the time left. Raise the topic''s retention now.'
      - alert: KasenTransactionsDoNotEnd
        expr: min_over_time(kasen_ending_transactions[5m]) > 0 and increase(kasen_committed_transactions_total[5m]) == 0
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.instance }} cannot write transactions'' markers'
          description: read_committed consumers wait. Look for partitions without a leader or enough replicas.
      - alert: KasenTransactionRepaired
        expr: increase(kasen_repaired_transactions_total[1h]) > 0
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.instance }} has ended a hanging transaction'
          description: A marker or a record of the coordinator was lost. The node's log names the partition.
  - name: kasen-pipelines
    rules:
      - alert: KasenQueryFailing
        expr: kasen_query_running == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: 'Query {{ $labels.query }} does not run on {{ $labels.instance }}'
          description: EXPLAIN gives its error.
      - alert: KasenConnectorFailing
        expr: kasen_connector_task_running == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: 'Task {{ $labels.task }} of {{ $labels.connector }} keeps failing'
          description: Its status says why.
      - alert: KasenMirrorStopped
        expr: sum by (job, mirror) (kasen_mirror_stopped) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: 'Mirror {{ $labels.mirror }} has stopped {{ $value }} partitions'
          description: '`kasen mirror describe` gives each reason.'
      - alert: KasenMirrorBehind
        expr: max by (job, mirror) (kasen_mirror_lag_seconds) > 300
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'Mirror {{ $labels.mirror }} is {{ $value | humanizeDuration }} behind'
          description: A failover would lose that much. Check the source, the link and the mirror's throttle.
