# Prometheus rules for a job named "tourwatch". The chart puts its own job's name in.
groups:
  - name: tourwatch
    rules:
      - alert: TourwatchDown
        expr: absent(up{job="tourwatch"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "No server responds, so no camera is monitored."}
      - alert: TourwatchReplicaDown
        expr: up{job="tourwatch"} == 0 and on (job) up{job="tourwatch"} == 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} is down; the other replicas serve its cameras."}
      - alert: TourwatchStoreDown
        expr: tourwatch_store_up{job="tourwatch"} == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} cannot use its store; its log says why."}
      - alert: TourwatchSheddingFrames
        expr: rate(tourwatch_frames_shed_total{job="tourwatch"}[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} gets more frames than it can process."}
      - alert: TourwatchServerErrors
        expr: sum by (job, instance) (rate(tourwatch_errors_total{job="tourwatch", code="INTERNAL"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Calls fail inside {{ $labels.instance }}; see its log."}
      - alert: TourwatchSnapshotDamaged
        expr: increase(tourwatch_snapshots_set_aside_total{job="tourwatch"}[1h]) > 0
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} could not use a stored model, so a preset learnt again."}
      - alert: TourwatchCamerasBouncing
        expr: sum by (job) (rate(tourwatch_handovers_total{job="tourwatch"}[5m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "Cameras keep moving between replicas; a caller may be bypassing the proxy."}
      - alert: TourwatchCameraSilent
        expr: max by (job, camera) (tourwatch_camera_health{job="tourwatch", state="silent"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Frames of camera {{ $labels.camera }} are overdue."}
      - alert: TourwatchCameraBlind
        expr: max by (job, camera) (tourwatch_camera_health{job="tourwatch", state=~"stalled|obscured|frozen|view_lost|zones_suspended"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Camera {{ $labels.camera }} cannot monitor a view; the console gives the reason."}
