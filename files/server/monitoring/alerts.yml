---
# Prometheus rules for Nodemend. A fault that mends itself raises no alert: these fire when automation is not enough.
# They expect the scrape job to be named nodemend.
groups:
  - name: nodemend
    rules:
      - alert: NodemendServerDown
        expr: up{job="nodemend"} == 0
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: The Nodemend server cannot be scraped
          description: It is down, or the token has expired. While it is down jobs go on, but none starts or recovers.

      - alert: NodemendManyNodesInTrouble
        expr: nodemend_concerns{kind=~"storm|breaker"} > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: Many nodes fell sick or silent together
          description: Their repairs are paused. Look for a common cause.

      - alert: NodemendJobsBlocked
        expr: nodemend_concerns{kind=~"fence|storage"} > 0
        for: 15m
        labels:
          severity: critical
        annotations:
          summary: Jobs wait for a person
          description: A silent node needs fencing, or the job storage is away. The overview says which.

      - alert: NodemendNeedsPerson
        expr: nodemend_concerns{kind=~"held|unrepairable|observed|absent|unknown|runner"} > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Nodes need a person
          description: No repair will come by itself. The overview says why.

      - alert: NodemendRepairsLeftPaused
        expr: nodemend_concerns{kind="paused"} > 0
        for: 12h
        labels:
          severity: warning
        annotations:
          summary: Repairs have been paused for 12 hours

      - alert: NodemendCapacityLow
        expr: >-
          sum without (state) (nodemend_nodes{state=~"gated|down"})
          / sum without (state) (nodemend_nodes{state!="drained"}) > 0.1
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of the nodes are gated or down"

      - alert: NodemendCheckpointsFailing
        expr: increase(nodemend_events_total{kind="checkpoint_failed"}[1h]) >= 3
        labels:
          severity: warning
        annotations:
          summary: Checkpoints have failed three times or more in an hour
          description: The jobs go on, but would lose more work if a node died. `nodemend events` has the causes.

      - alert: NodemendCertificateEnding
        expr: nodemend_certificate_expiry_timestamp_seconds - time() < 30 * 86400
        labels:
          severity: warning
        annotations:
          summary: The server's certificate ends within 30 days
          description: Run site.yml to renew it. Past its end no agent can connect.
