---
rule_files:
  - ../../files/server/monitoring/alerts.yml
tests:
  - name: Trouble that passes by itself raises nothing
    interval: 1m
    input_series:
      - { series: 'up{job="nodemend"}', values: 1 0 0 1x60 }
      - { series: 'nodemend_concerns{kind="held"}', values: 1x8 0x60 }
      - { series: 'nodemend_nodes{state="ready"}', values: 2x60 }
      - { series: 'nodemend_nodes{state="gated"}', values: 1x8 0x60 }
      - { series: 'nodemend_nodes{state="drained"}', values: 9x60 }
      - { series: 'nodemend_events_total{kind="checkpoint_failed"}', values: 0x4 1x60 }
      - { series: nodemend_certificate_expiry_timestamp_seconds, values: 9000000x60 }
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[1h])
        eval_time: 1h
        exp_samples: []

  - name: Trouble that lasts raises each alert
    interval: 1m
    input_series:
      - { series: 'up{job="nodemend"}', values: 0x730 }
      - { series: 'nodemend_concerns{kind="storm"}', values: 1x730 }
      - { series: 'nodemend_concerns{kind="fence"}', values: 1x730 }
      - { series: 'nodemend_concerns{kind="held"}', values: 1x730 }
      - { series: 'nodemend_concerns{kind="paused"}', values: 1x730 }
      - { series: 'nodemend_nodes{state="ready"}', values: 8x730 }
      - { series: 'nodemend_nodes{state="down"}', values: 1x730 }
      - { series: 'nodemend_nodes{state="drained"}', values: 90x730 }
      - { series: 'nodemend_events_total{kind="checkpoint_failed"}', values: 0+1x730 }
      - { series: nodemend_certificate_expiry_timestamp_seconds, values: 2000000x730 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 725m
        exp_samples:
          - { labels: '{alertname="NodemendServerDown"}', value: 1 }
          - { labels: '{alertname="NodemendManyNodesInTrouble"}', value: 1 }
          - { labels: '{alertname="NodemendJobsBlocked"}', value: 1 }
          - { labels: '{alertname="NodemendNeedsPerson"}', value: 1 }
          - { labels: '{alertname="NodemendRepairsLeftPaused"}', value: 1 }
          - { labels: '{alertname="NodemendCapacityLow"}', value: 1 }
          - { labels: '{alertname="NodemendCheckpointsFailing"}', value: 1 }
          - { labels: '{alertname="NodemendCertificateEnding"}', value: 1 }
