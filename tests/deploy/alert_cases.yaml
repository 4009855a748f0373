# For `promtool test rules`. A check without exp_samples expects no alert.
rule_files: [rules.yaml]
tests:
  - name: one replica goes, then the other
    interval: 1m
    input_series:
      - {series: 'up{job="site/tourwatch", instance="a"}', values: 1x4 0x30}
      - {series: 'up{job="site/tourwatch", instance="b"}', values: 1x14 0x20}
    promql_expr_test:
      - expr: &firing count by (alertname, instance, camera) (ALERTS{alertstate="firing"})
        eval_time: 9m
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - {labels: '{alertname="TourwatchReplicaDown", instance="a"}', value: 1}
      - expr: *firing
        eval_time: 16m
      - expr: *firing
        eval_time: 18m
        exp_samples:
          - {labels: '{alertname="TourwatchDown"}', value: 1}
  - name: the store is away for a moment, then for good
    interval: 1m
    input_series:
      - {series: 'up{job="site/tourwatch", instance="a"}', values: 1x120}
      - {series: 'tourwatch_store_up{job="site/tourwatch", instance="a"}', values: 1 0 1 1 0x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
      - expr: *firing
        eval_time: 7m
        exp_samples:
          - {labels: '{alertname="TourwatchStoreDown", instance="a"}', value: 1}
  - name: only lasting overload and the server's own errors count
    interval: 1m
    input_series:
      - {series: 'up{job="site/tourwatch", instance="a"}', values: 1x120}
      - {series: 'tourwatch_frames_shed_total{job="site/tourwatch", instance="a"}', values: 0+9x30}
      - {series: 'tourwatch_frames_shed_total{job="site/tourwatch", instance="b"}', values: 0x9 50x20}
      - {series: 'tourwatch_errors_total{job="site/tourwatch", instance="a", code="NOT_FOUND"}', values: 0+9x30}
      - {series: 'tourwatch_errors_total{job="site/tourwatch", instance="b", code="INTERNAL"}', values: 0+1x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
      - expr: *firing
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="TourwatchSheddingFrames", instance="a"}', value: 1}
          - {labels: '{alertname="TourwatchServerErrors", instance="b"}', value: 1}
  - name: a damaged snapshot is reported for an hour
    interval: 1m
    input_series:
      - {series: 'up{job="site/tourwatch", instance="a"}', values: 1x120}
      - {series: 'tourwatch_snapshots_set_aside_total{job="site/tourwatch", instance="a"}', values: 0x4 1x100}
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="TourwatchSnapshotDamaged", instance="a"}', value: 1}
      - expr: *firing
        eval_time: 70m
  - name: a rolling restart moves cameras, but not for long
    interval: 1m
    input_series:
      - {series: 'up{job="site/tourwatch", instance="a"}', values: 1x120}
      - {series: 'tourwatch_handovers_total{job="site/tourwatch", instance="a"}', values: 0 40 80x30 80+5x50}
    promql_expr_test:
      - expr: *firing
        eval_time: 32m
      - expr: *firing
        eval_time: 70m
        exp_samples:
          - {labels: '{alertname="TourwatchCamerasBouncing"}', value: 1}
  - name: a hold is no fault, and a camera may change its replica and its fault
    interval: 1m
    input_series:
      - {series: 'up{job="site/tourwatch", instance="a"}', values: 1x120}
      - {series: 'tourwatch_camera_health{job="site/tourwatch", instance="a", camera="gate", state="held"}', values: 1x10}
      - {series: 'tourwatch_camera_health{job="site/tourwatch", instance="a", camera="yard", state="silent"}', values: 1x10}
      - {series: 'tourwatch_camera_health{job="site/tourwatch", instance="a", camera="roof", state="obscured"}', values: 1x2 stale}
      - {series: 'tourwatch_camera_health{job="site/tourwatch", instance="b", camera="roof", state="stalled"}', values: _x3 1x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="TourwatchCameraSilent", camera="yard"}', value: 1}
          - {labels: '{alertname="TourwatchCameraBlind", camera="roof"}', value: 1}
