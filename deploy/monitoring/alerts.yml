groups:
  - name: ringlet
    rules:
      - alert: RingletUnreachable
        expr: up{job="ringlet"} == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: The coordinator at {{ $labels.instance }} does not answer. Start it again.

      - alert: RingletRankDown
        # Before the first ring has been planned, no worker has a rank.
        expr: ringlet:rank_up == 0 and on (instance) max_over_time(ringlet:serving[1d]) == 1
        for: 15s
        labels: {severity: critical}
        annotations:
          summary: Rank {{ $labels.rank }} has no worker. Restart it, or start a spare.

      - alert: RingletNotServing
        expr: ringlet:serving == 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: The ring has not served for 15 minutes. `ringlet status` says why.

      - alert: RingletRingFlapping
        expr: increase(ringlet:epochs_total[30m]) > 3
        labels: {severity: warning}
        annotations:
          summary: The ring keeps forming anew. The coordinator's log has each cause.

      - alert: RingletLinkErrors
        # A dead worker's peers count link errors too. So this goes by the coordinator's verdict: a
        # link went silent, or a worker failed while links had errors and no worker was lost.
        expr: >-
          increase(ringlet:rank_faults_total{cause="link"}[10m]) > 0
          or (
            increase(ringlet:rank_faults_total{cause="failed"}[10m]) > 0
            and on (instance) (
              increase(ringlet:link_errors_total[10m]) > 0
              or (ringlet:link_errors_total > 0 unless ringlet:link_errors_total offset 10m)
            )
          )
        labels: {severity: warning}
        annotations:
          summary: >-
            A link of rank {{ $labels.rank }} has failed while the workers lived. The coordinator's
            log names the peer. Check the cable with `ringlet doctor`.

      - alert: RingletLinkFallback
        expr: ringlet:link_fallback == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: >-
            Ranks {{ $labels.rank }} and {{ $labels.peer }} use a slower transport than they could.
            `ringlet status` says why.

      - alert: RingletStraggler
        expr: >-
          rate(ringlet:rank_compute_seconds_total[5m]) > 0.2
          and rate(ringlet:rank_compute_seconds_total[5m])
          > on (instance) group_left ()
          1.5 * min by (instance) (rate(ringlet:rank_compute_seconds_total[5m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: >-
            Rank {{ $labels.rank }} computes for over 1.5 times as long as the quickest, and the
            others wait for it. Check its clock speed, its temperature and what else runs there.

      - alert: RingletCacheTooSmall
        expr: rate(ringlet:num_preemptions_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Requests keep being recomputed. Raise --kv-cache-tokens, or lower --max-num-seqs.

      - alert: RingletRequestsFailing
        expr: rate(ringlet:request_failure_total{cause=~"overloaded|internal"}[5m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Requests keep failing as {{ $labels.cause }}. Their clients are told the reason.
