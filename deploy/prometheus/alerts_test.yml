rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: two workers make one alert, which outlasts their restart and ends with the repair
    interval: 1m
    input_series:
      - series: &info_a streamcheck_dataset_info{job="streamcheck",instance="a",dataset="orders",owner="payments",runbook="https://wiki/orders",url="https://page/datasets/orders"}
        values: 1x4 stale _x9 1x10
      - series: streamcheck_dataset_info{job="streamcheck",instance="b",dataset="orders",owner="payments",runbook="https://wiki/orders",url="https://page/datasets/orders"}
        values: 1x4 stale
      - series: streamcheck_unresolved_partitions{job="streamcheck",instance="a",dataset="orders",status="fail"}
        values: 0 0 2 2 2 stale _x9 2 0x9
      - series: streamcheck_unresolved_partitions{job="streamcheck",instance="b",dataset="orders",status="fail"}
        values: 0 0 2 2 2 stale
    alert_rule_test:
      - {eval_time: 1m, alertname: StreamcheckDatasetFailing}
      - &failing
        eval_time: 2m
        alertname: StreamcheckDatasetFailing
        exp_alerts:
          - exp_labels:
              <<: &orders {job: streamcheck, dataset: orders, owner: payments, runbook: "https://wiki/orders", url: "https://page/datasets/orders"}
              status: fail
              severity: critical
            exp_annotations:
              <<: &links {runbook_url: "https://wiki/orders", status_page: "https://page/datasets/orders"}
              summary: orders failed its checks on 2 date(s)
              description: Repair the data and announce the date again, or let it stand with `streamcheck accept`.
      - {<<: *failing, eval_time: 14m}
      - {eval_time: 16m, alertname: StreamcheckDatasetFailing}
      - {eval_time: 2m, alertname: StreamcheckDatasetMissing}

  - name: workers that disagree about the owner still make one alert
    interval: 1m
    input_series:
      - {series: *info_a, values: 1x5}
      - series: streamcheck_dataset_info{job="streamcheck",instance="b",dataset="orders",owner="finance"}
        values: 1x5
      - series: streamcheck_unresolved_partitions{job="streamcheck",instance="a",dataset="orders",status="fail"}
        values: 1x5
    promql_expr_test:
      - expr: count(ALERTS{alertname="StreamcheckDatasetFailing"})
        eval_time: 3m
        exp_samples: [{value: 1}]

  - name: a restart does not bring back an earlier owner
    interval: 1m
    input_series:
      - {series: *info_a, values: _x5 1x4 stale}
      - series: streamcheck_dataset_info{job="streamcheck",instance="a",dataset="orders",owner="finance"}
        values: 1x4 stale
      - series: streamcheck_dataset_info{job="streamcheck",instance="a",dataset="orders",owner="sales"}
        values: 1x4 stale
      - series: streamcheck_unresolved_partitions{job="streamcheck",instance="a",dataset="orders",status="fail"}
        values: 2x9 stale
    alert_rule_test:
      - {<<: *failing, eval_time: 6m}
      - {<<: *failing, eval_time: 12m}

  - name: a date that has waited a day for another is reported until it is freed
    interval: 1m
    input_series:
      - {series: *info_a, values: 1x10}
      - series: streamcheck_blocked_request_age_seconds{job="streamcheck",instance="a",dataset="orders"}
        values: 86340 90000 stale _ 0
    alert_rule_test:
      - {eval_time: 0m, alertname: StreamcheckDatasetBlocked}
      - eval_time: 3m
        alertname: StreamcheckDatasetBlocked
        exp_alerts:
          - exp_labels: {<<: *orders, severity: warning}
            exp_annotations:
              <<: *links
              summary: orders has had a date waiting for 1d 1h 0m 0s
              description: It is not checked until an earlier date or an upstream passes or is accepted. The page says which.
      - {eval_time: 4m, alertname: StreamcheckDatasetBlocked}

  - name: missing pages at once, and an error or a backlog only if it lasts
    interval: 1m
    input_series:
      - {series: *info_a, values: 1x40}
      - series: streamcheck_unresolved_partitions{job="streamcheck",instance="a",dataset="orders",status="missing"}
        values: 1x40
      - series: streamcheck_unresolved_partitions{job="streamcheck",instance="a",dataset="orders",status="error"}
        values: 1x40
      - series: streamcheck_due_request_age_seconds{job="streamcheck",instance="a",dataset="orders"}
        values: 0+60x40
    alert_rule_test:
      - eval_time: 0m
        alertname: StreamcheckDatasetMissing
        exp_alerts:
          - exp_labels: {<<: *orders, status: missing, severity: critical}
            exp_annotations:
              <<: *links
              summary: orders missed its deadline on 1 date(s)
              description: Look at the pipeline that loads it. If no data is due, use `streamcheck accept`.
      - {eval_time: 9m, alertname: StreamcheckDatasetErroring}
      - eval_time: 10m
        alertname: StreamcheckDatasetErroring
        exp_alerts:
          - exp_labels: {<<: *orders, status: error, severity: warning}
            exp_annotations:
              <<: *links
              summary: orders could not be checked on 1 date(s)
              description: A check, a step or a database is broken. This says nothing about the data.
      - {eval_time: 30m, alertname: StreamcheckDatasetBacklog}
      - eval_time: 40m
        alertname: StreamcheckDatasetBacklog
        exp_alerts:
          - exp_labels: {<<: *orders, severity: warning}
            exp_annotations:
              <<: *links
              summary: orders has had a date due for 40m 0s
              description: Its runs are slower than its landings, or no worker is taking them.

  - name: the only worker dies
    interval: 1m
    input_series:
      - series: up{job="streamcheck",instance="a"}
        values: 1 1 0x10
      - series: streamcheck_owned_datasets{job="streamcheck",instance="a"}
        values: 3 3 stale
      - series: streamcheck_ready{job="streamcheck",instance="a"}
        values: 1 1 stale
      - series: streamcheck_info{job="streamcheck",instance="a",url="https://page/"}
        values: 1 1 stale
    alert_rule_test:
      - {eval_time: 5m, alertname: StreamcheckNoWorker}
      - eval_time: 8m
        alertname: StreamcheckNoWorker
        exp_alerts:
          - exp_labels: {severity: critical, owner: streamcheck}
            exp_annotations:
              summary: No worker is ready, so nothing is being checked
              description: Landings wait in Kafka. Start a worker, or see its log and `streamcheck doctor`.
              status_page: https://page/
      - eval_time: 8m
        alertname: StreamcheckWorkerDown
        exp_alerts:
          - exp_labels: {severity: warning, owner: streamcheck, job: streamcheck, instance: a}
            exp_annotations:
              summary: The worker at a does not answer
              description: Any other workers take over its datasets.
              status_page: https://page/

  - name: the only worker answers at each start, and then exits
    interval: 1m
    input_series:
      - {series: 'up{job="streamcheck",instance="a"}', values: 1 0 1 0 1 0 1 0 1}
      - {series: 'streamcheck_owned_datasets{job="streamcheck",instance="a"}', values: 0 stale 0 stale 0 stale 0 stale 0}
      - {series: 'streamcheck_ready{job="streamcheck",instance="a"}', values: 0 stale 0 stale 0 stale 0 stale 0}
      - {series: 'process_start_time_seconds{job="streamcheck",instance="a"}', values: 0 stale 2 stale 4 stale 6 stale 8}
    promql_expr_test:
      - expr: &firing count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples: [{labels: '{alertname="StreamcheckNoWorker"}', value: 1}]
      - expr: *firing
        eval_time: 8m
        exp_samples:
          - {labels: '{alertname="StreamcheckNoWorker"}', value: 1}
          - {labels: '{alertname="StreamcheckWorkerRestarting"}', value: 1}

  - name: a healthy service raises nothing, and each fault raises its own alert once
    interval: 1m
    input_series:
      - {series: 'streamcheck_owned_datasets{job="streamcheck",instance="a"}', values: 3x60}
      - {series: 'streamcheck_healthy{job="streamcheck",instance="a"}', values: 1x29 0x30}
      - {series: 'streamcheck_ready{job="streamcheck",instance="a"}', values: 0 0 1x27 0x30}
      - {series: 'streamcheck_store_up{job="streamcheck",instance="a"}', values: 1x29 0x30}
      - {series: 'streamcheck_config_valid{job="streamcheck",instance="a"}', values: 1x29 0x30}
      - {series: 'streamcheck_unsent_message_age_seconds{job="streamcheck",instance="a"}', values: 0x29 0+60x30}
      - {series: 'streamcheck_consumer_lag{job="streamcheck",instance="a",topic="t",partition="0"}', values: 600x29 2000x30}
      - {series: 'streamcheck_consumer_lag{job="streamcheck",instance="b",topic="t",partition="0"}', values: 600x60}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 3m}
      - {expr: ALERTS, eval_time: 29m}
      - expr: count by (alertname) (ALERTS{alertstate="firing",owner="streamcheck"})
        eval_time: 50m
        exp_samples:
          - {labels: '{alertname="StreamcheckNoWorker"}', value: 1}
          - {labels: '{alertname="StreamcheckWorkerStalled"}', value: 1}
          - {labels: '{alertname="StreamcheckStoreDown"}', value: 1}
          - {labels: '{alertname="StreamcheckConfigNotInForce"}', value: 1}
          - {labels: '{alertname="StreamcheckResultsUnsent"}', value: 1}
          - {labels: '{alertname="StreamcheckConsumerLag"}', value: 1}

  - name: a dead letter is seen even if it came before its counter's first scrape
    interval: 1m
    input_series:
      - {series: 'streamcheck_events_created{job="streamcheck",instance="a",topic="t",outcome="dead_letter"}', values: 0x60}
      - {series: 'streamcheck_events_created{job="streamcheck",instance="a",topic="added",outcome="dead_letter"}', values: _x55 3300x5}
      - {series: 'streamcheck_events_total{job="streamcheck",instance="a",topic="added",outcome="dead_letter"}', values: _x55 1x5}
      - {series: 'streamcheck_events_total{job="streamcheck",instance="a",topic="t",outcome="dead_letter"}', values: 1x29 2x30}
    promql_expr_test:
      - {expr: &dead 'count(ALERTS{alertname="StreamcheckDeadLetters"})', eval_time: 1m, exp_samples: [{value: 1}]}
      - {expr: *dead, eval_time: 20m}
      - {expr: *dead, eval_time: 31m, exp_samples: [{value: 1}]}
      - {expr: *dead, eval_time: 50m}
      - {expr: *dead, eval_time: 57m, exp_samples: [{value: 1}]}

  - name: expired records are reported for an hour, even if the worker that found them restarts
    interval: 1m
    input_series:
      - {series: 'streamcheck_expired_timestamp_seconds{job="streamcheck",instance="a",topic="t"}', values: _x5 300x4 stale}
    promql_expr_test:
      - {expr: &expired 'count(ALERTS{alertname="StreamcheckLandingsExpired"})', eval_time: 4m}
      - {expr: *expired, eval_time: 5m, exp_samples: [{value: 1}]}
      - {expr: *expired, eval_time: 60m, exp_samples: [{value: 1}]}
      - {expr: *expired, eval_time: 66m}
