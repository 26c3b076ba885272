rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: two workers make one alert, which outlasts their restart and ends with the repair
    interval: 1m
    input_series:
      - {series: &process 'streamcheck_info{job="streamcheck",instance="a"}', values: 1x4 stale _x39 1x4 stale}
      - {series: &answers 'streamcheck_open_incidents{job="streamcheck",instance="a"}', values: 0 0 1 1 1 stale _x39 1 0 0 0 0 stale}
      - series: &failed 'streamcheck_incident_info{job="streamcheck",instance="a",incident="i1",dataset="orders",status="fail",partition="2026-03-14",checks="volume: COUNT(*)",owner="payments",runbook="https://wiki/orders",url="https://page/incidents/i1"}'
        values: _ _ 1 1 1 stale _x39 1 stale
      - series: 'streamcheck_incident_info{job="streamcheck",instance="b",incident="i1",dataset="orders",status="fail",partition="2026-03-14",checks="volume: COUNT(*)",owner="payments",runbook="https://wiki/orders",url="https://page/incidents/i1"}'
        values: _ _ _ 1 stale
      - {series: &size 'streamcheck_incident_datasets{job="streamcheck",instance="a",incident="i1"}', values: _ _ 23 23 23 stale _x39 23 stale}
      - {series: 'streamcheck_incident_datasets{job="streamcheck",instance="b",incident="i1"}', values: _ _ _ 23 stale}
    alert_rule_test:
      - {eval_time: 1m, alertname: StreamcheckIncident}
      - &failing
        eval_time: 2m
        alertname: StreamcheckIncident
        exp_alerts:
          - exp_labels: &incident {job: streamcheck, incident: i1, dataset: orders, owner: payments, severity: critical}
            exp_annotations:
              <<: &links {runbook_url: "https://wiki/orders", status_page: "https://page/incidents/i1"}
              summary: orders failed its checks for 2026-03-14
              description: 23 datasets are affected. Repair the data and announce the date again, or accept it.
              checks: "volume: COUNT(*)"
      - {<<: *failing, eval_time: 3m}
      - {<<: *failing, eval_time: 44m}
      - {<<: *failing, eval_time: 45m}
      - {eval_time: 46m, alertname: StreamcheckIncident}
      - {eval_time: 52m, alertname: StreamcheckIncident} # the workers are away again

  - name: nothing that changes in an open incident makes another alert, even while workers disagree
    interval: 1m
    input_series:
      - {series: *answers, values: 1x6}
      - {series: *size, values: 1 1 5 23 23 23 22}
      - {series: 'streamcheck_incident_datasets{job="streamcheck",instance="b",incident="i1"}', values: _ 1 2 23 stale}
      - {series: &opened 'streamcheck_incident_opened_timestamp_seconds{job="streamcheck",instance="a",incident="i1"}', values: 0x6}
      - {series: *failed, values: 1 1 stale}
      - series: 'streamcheck_incident_info{job="streamcheck",instance="b",incident="i1",dataset="orders",status="fail",partition="2026-03-14",checks="volume: COUNT(*)",owner="finance",runbook="https://wiki/orders",url="https://page/incidents/i1"}'
        values: _ 1 1 1 stale
      - series: 'streamcheck_incident_info{job="streamcheck",instance="a",incident="i1",dataset="orders",status="fail",partition="2026-03-14",checks="volume: COUNT(*); shape: keys",owner="payments",runbook="https://wiki/orders",url="https://page/incidents/i1"}'
        values: _ _ 1 1 stale
      - series: &broken 'streamcheck_incident_info{job="streamcheck",instance="a",incident="i1",dataset="orders",status="error",partition="2026-03-14",checks="volume: COUNT(*)",owner="payments",runbook="https://wiki/orders",url="https://page/incidents/i1"}'
        values: _x4 1 1 stale
      - series: streamcheck_incident_info{job="streamcheck",instance="a",incident="i1",dataset="orders",status="recovered",owner="finance"}
        values: _x6 1
    promql_expr_test:
      - expr: count by (owner) (count_over_time(ALERTS{alertname="StreamcheckIncident"}[1h]) == 7) # at every minute
        eval_time: 6m
        exp_samples: [{labels: '{owner="payments"}', value: 1}]
      - {expr: 'count(count_over_time(ALERTS{alertname="StreamcheckIncident"}[1h]))', eval_time: 6m, exp_samples: [{value: 1}]}
    alert_rule_test:
      - eval_time: 6m
        alertname: StreamcheckIncident
        exp_alerts:
          - exp_labels: *incident
            exp_annotations:
              summary: orders has recovered, but not all that depends on it
              description: 22 datasets are affected. Build what depends on it again, and announce those dates.
              <<: &no_details {checks: "", runbook_url: "", status_page: ""}

  - name: missing pages at once
    interval: 1m
    input_series:
      - {series: *size, values: 1}
      - series: 'streamcheck_incident_info{job="streamcheck",instance="a",incident="i1",dataset="orders",status="missing",partition="2026-03-14",owner="payments",runbook="https://wiki/orders",url="https://page/incidents/i1"}'
        values: 1
    alert_rule_test:
      - eval_time: 0m
        alertname: StreamcheckIncident
        exp_alerts:
          - exp_labels: *incident
            exp_annotations:
              <<: *links
              summary: orders missed its deadline for 2026-03-14
              description: 1 dataset is affected. Look at the pipeline that loads it. If no data is due, accept the date.
              checks: ""

  - name: an error or an outage pages only if it lasts, and an outage names its connection
    interval: 1m
    input_series:
      - {series: *broken, values: 1x10}
      - {series: *size, values: 1x10}
      - {series: *opened, values: 0x10}
      - {series: 'streamcheck_incident_info{job="streamcheck",instance="a",incident="i2",connection="shop",status="error"}', values: 1x10}
      - {series: 'streamcheck_incident_datasets{job="streamcheck",instance="a",incident="i2"}', values: 1200x10}
      - {series: 'streamcheck_incident_opened_timestamp_seconds{job="streamcheck",instance="a",incident="i2"}', values: 0x10}
    alert_rule_test:
      - {eval_time: 9m, alertname: StreamcheckIncident}
      - eval_time: 10m
        alertname: StreamcheckIncident
        exp_alerts:
          - exp_labels: *incident
            exp_annotations:
              <<: *links
              summary: orders could not be checked for 2026-03-14
              description: 1 dataset is affected. A check or a step is broken. This says nothing about the data.
              checks: "volume: COUNT(*)"
          - exp_labels: {job: streamcheck, incident: i2, connection: shop, owner: streamcheck, severity: critical}
            exp_annotations:
              <<: *no_details
              summary: The connection shop is out of reach
              description: 1200 datasets are affected. Their dates are checked once it is back. `streamcheck doctor` tries it.

  - name: a warning is only `info`, outlasts a restart, and goes to the latest owner
    interval: 1m
    input_series:
      - {series: *process, values: 1x9 stale _x4 1}
      - {series: *answers, values: 0x9 stale _x4 0}
      - series: &info_a streamcheck_dataset_info{job="streamcheck",instance="a",dataset="orders",owner="payments",runbook="https://wiki/orders",url="https://page/datasets/orders"}
        values: _x5 1x4 stale
      - {series: 'streamcheck_dataset_info{job="streamcheck",instance="a",dataset="orders",owner="finance"}', values: 1x4 stale}
      - {series: 'streamcheck_dataset_info{job="streamcheck",instance="b",dataset="orders",owner="sales"}', values: 1x4 stale}
      - {series: 'streamcheck_dataset_warnings{job="streamcheck",instance="a",dataset="orders",checks="a: x; b: y"}', values: 2x9 stale}
      - {series: 'streamcheck_dataset_warnings{job="streamcheck",instance="b",dataset="orders",checks="a: x"}', values: 1x4 stale}
    promql_expr_test:
      - {expr: 'count(ALERTS{alertname="StreamcheckDatasetWarning"})', eval_time: 3m, exp_samples: [{value: 1}]}
    alert_rule_test:
      - &warning
        eval_time: 6m
        alertname: StreamcheckDatasetWarning
        exp_alerts:
          - exp_labels:
              <<: &orders {job: streamcheck, dataset: orders, owner: payments, runbook: "https://wiki/orders", url: "https://page/datasets/orders"}
              severity: info
            exp_annotations:
              <<: &dataset_links {runbook_url: "https://wiki/orders", status_page: "https://page/datasets/orders"}
              summary: orders has 2 warnings in its newest partition
              description: A warning holds nothing up. Mute the check if it is expected.
              checks: "a: x; b: y"
      - {<<: *warning, eval_time: 14m}
      - {eval_time: 15m, alertname: StreamcheckDatasetWarning}

  - name: a date that has waited a day is reported until it is freed, but not while it waits on an incident
    interval: 1m
    input_series:
      - {series: *info_a, values: 1x80}
      - series: streamcheck_blocked_request_age_seconds{job="streamcheck",instance="a",dataset="orders"}
        values: 90000x72 stale _ 0
      - series: streamcheck_stranded_request_age_seconds{job="streamcheck",instance="a",dataset="orders"}
        values: 0x9 90000x62 stale _ 0
    alert_rule_test:
      - {eval_time: 69m, alertname: StreamcheckDatasetBlocked}
      - eval_time: 74m
        alertname: StreamcheckDatasetBlocked
        exp_alerts:
          - exp_labels: {<<: *orders, severity: warning}
            exp_annotations:
              <<: *dataset_links
              summary: orders has had a date waiting for 1d 1h 0m 0s
              description: It is not checked until an earlier date or an upstream passes or is accepted. The page says which.
      - {eval_time: 75m, alertname: StreamcheckDatasetBlocked}

  - name: a backlog is reported only if it lasts
    interval: 1m
    input_series:
      - {series: *info_a, values: 1x40}
      - series: streamcheck_due_request_age_seconds{job="streamcheck",instance="a",dataset="orders"}
        values: 0+60x40
    alert_rule_test:
      - {eval_time: 30m, alertname: StreamcheckDatasetBacklog}
      - eval_time: 40m
        alertname: StreamcheckDatasetBacklog
        exp_alerts:
          - exp_labels: {<<: *orders, severity: warning}
            exp_annotations:
              <<: *dataset_links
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
      - {series: 'streamcheck_unsent_notification_age_seconds{job="streamcheck",instance="a",destination="d"}', values: 600x29 0+60x30}
      - {series: 'streamcheck_unsent_notification_age_seconds{job="streamcheck",instance="b",destination="d"}', values: 600x29 0+60x30}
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
          - {labels: '{alertname="StreamcheckNotificationsUnsent"}', value: 1}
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
