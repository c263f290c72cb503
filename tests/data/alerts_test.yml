rule_files: [../../deploy/monitoring/alerts.yml]

tests:
  - interval: 1m
    input_series:
      - {series: 'ringlet:serving{instance="lost"}', values: 1 1 0x20}
      - {series: 'ringlet:rank_up{instance="lost", rank="0"}', values: 1x22}
      - {series: 'ringlet:rank_up{instance="lost", rank="1"}', values: 1 1 0x20}
      - {series: 'ringlet:serving{instance="new"}', values: 0x10 1x10}
      - {series: 'ringlet:rank_up{instance="new", rank="0"}', values: 0x10 1x10}
      - {series: 'ringlet:rank_compute_seconds_total{instance="hot", rank="0"}', values: 0+30x20}
      - {series: 'ringlet:rank_compute_seconds_total{instance="hot", rank="1"}', values: 0+55x20}
      - {series: 'ringlet:rank_compute_seconds_total{instance="even", rank="0"}', values: 0+50x20}
      - {series: 'ringlet:rank_compute_seconds_total{instance="even", rank="1"}', values: 0+55x20}
    promql_expr_test:
      - expr: count by (alertname, instance, rank) (ALERTS{alertstate="firing"})
        eval_time: 8m
        exp_samples:
          - {labels: '{alertname="RingletRankDown", instance="lost", rank="1"}', value: 1}
      - expr: count by (alertname, instance, rank) (ALERTS{alertstate="firing"})
        eval_time: 19m
        exp_samples:
          - {labels: '{alertname="RingletRankDown", instance="lost", rank="1"}', value: 1}
          - {labels: '{alertname="RingletNotServing", instance="lost"}', value: 1}
          - {labels: '{alertname="RingletStraggler", instance="hot", rank="1"}', value: 1}

  # A fault in the third minute. `both` loses a worker, and then a cable.
  - interval: 1m
    input_series:
      - {series: 'ringlet:link_errors_total{instance="killed", rank="0", peer="1"}', values: 0 0 1x20}
      - {series: 'ringlet:rank_faults_total{instance="killed", rank="1", cause="disconnected"}', values: 0 0 1x20}
      - {series: 'ringlet:rank_faults_total{instance="killed", rank="0", cause="failed"}', values: 0x22}
      - {series: 'ringlet:link_errors_total{instance="pulled", rank="0", peer="1"}', values: 0 0 1x20}
      - {series: 'ringlet:rank_faults_total{instance="pulled", rank="0", cause="failed"}', values: 0 0 1x20}
      - {series: 'ringlet:link_errors_total{instance="renumbered", rank="2", peer="1"}', values: _ _ 1x20}
      - {series: 'ringlet:rank_faults_total{instance="renumbered", rank="0", cause="failed"}', values: 0 0 1x20}
      - {series: 'ringlet:rank_faults_total{instance="lossy", rank="2", cause="link"}', values: 0 0 1x20}
      - {series: 'ringlet:link_errors_total{instance="gpu", rank="0", peer="1"}', values: 0x22}
      - {series: 'ringlet:rank_faults_total{instance="gpu", rank="1", cause="failed"}', values: 0 0 1x20}
      - {series: 'ringlet:link_errors_total{instance="both", rank="0", peer="1"}', values: 0 0 1 1 2x18}
      - {series: 'ringlet:rank_faults_total{instance="both", rank="1", cause="disconnected"}', values: 0 0 1x20}
      - {series: 'ringlet:rank_faults_total{instance="both", rank="0", cause="failed"}', values: 0x3 1x18}
    promql_expr_test:
      - expr: count by (instance, rank) (ALERTS{alertname="RingletLinkErrors"})
        eval_time: 6m
        exp_samples:
          - {labels: '{instance="pulled", rank="0"}', value: 1}
          - {labels: '{instance="renumbered", rank="0"}', value: 1}
          - {labels: '{instance="lossy", rank="2"}', value: 1}
          - {labels: '{instance="both", rank="0"}', value: 1}
      - expr: ALERTS{alertname="RingletLinkErrors"}
        eval_time: 20m
        exp_samples: []
