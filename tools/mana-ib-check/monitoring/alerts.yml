# SPDX-License-Identifier: GPL-2.0
# Prometheus rules for the metrics of mana-ib-metrics.timer. Ordinary servicing fires none.
groups:
  - name: mana-ib
    rules:
      - alert: ManaIbStorageDown
        expr: >-
          mana_ib_storage_up == 0
          unless ignoring (transport, code) mana_ib_storage_problem{code="on_tcp"}
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.name }} does not work. Run "mana-ib-check --health".'

      - alert: ManaIbStorageOnTcp
        expr: mana_ib_storage_problem{code="on_tcp"}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.name }} has gone to TCP. Run "mana-ib-check --health".'

      # For an hour, and also if it was removed on purpose
      - alert: ManaIbStorageGone
        expr: >-
          max_over_time(mana_ib_storage_up{transport="rdma", name!="discovery.conf"}[1h])
          unless ignoring (transport) mana_ib_storage_up
          and ignoring (consumer, name, transport) mana_ib_healthy
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.name }} no longer exists.'

      - alert: ManaIbAdapterProblem
        expr: mana_ib_problem{verdict="no"}
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: 'The adapter has the problem {{ $labels.code }}. Run "mana-ib-check".'

      - alert: ManaIbModuleDiffers
        expr: mana_ib_problem{code=~"version_differs|driver_not_installed"}
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: 'The loaded mana_ib is not the installed one. Run "mana-ib-check".'

      - alert: ManaIbRemovalStuck
        expr: mana_ib_removals_pending > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A consumer does not release an RDMA device. The kernel log names it.

      - alert: ManaIbFrequentRemovals
        expr: increase(mana_ib_removals_total[1h]) > 3.5
        labels: {severity: warning}
        annotations:
          summary: The RDMA device has gone more than three times in an hour.

      - alert: ManaIbFirmwareSilent
        expr: mana_ib_firmware_up == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The firmware does not respond, so no connection can be made.

      - alert: ManaIbMrsRunningOut
        expr: mana_ib_mrs / mana_ib_max_mrs > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 90% of the adapter's MRs are in use. Use fewer or shorter queues.

      - alert: ManaIbMetricsStale
        expr: time() - node_textfile_mtime_seconds{file=~"(.*/)?mana_ib.prom"} > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: These metrics are no longer written. Look at mana-ib-metrics.service.
