# Prometheus alert rules for a server built on Vestibule. Add this file to rule_files, or its groups to a PrometheusRule.
# It is no Kubernetes object, so the kustomization leaves it out.
groups:
- name: vestibule
  rules:
  - alert: VestibuleObjectWaitingLong
    # Past the default timeout and the finalizers' time. Leave out steps that wait for a person.
    expr: max by (job, resource, initializer) (vestibule_oldest_pending_age_seconds{initializer!~"unreadable|checks.vestibule.dev"}) > 600
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.resource }} that wait for {{ $labels.initializer }} have been pending for over 10 minutes."
      description: "Run: kubectl vestibule pending {{ $labels.resource }} -A"
  - alert: VestibuleInitializerTimingOut
    # The second half sees a first timeout, whose series starts at 1 and so shows no increase.
    expr: |
      sum by (job, resource, initializer) (
        increase(vestibule_step_duration_seconds_count{outcome=~"timed_out|skipped",initializer!="checks.vestibule.dev"}[15m]) > 0
        or vestibule_step_duration_seconds_count{outcome=~"timed_out|skipped",initializer!="checks.vestibule.dev"} unless vestibule_step_duration_seconds_count offset 15m
      )
    labels: {severity: critical}
    annotations:
      summary: "{{ $labels.initializer }} has missed a deadline, so new {{ $labels.resource }} fail or skip it."
      description: "Run: kubectl vestibule pending {{ $labels.resource }} -A"
  - alert: VestibuleCheckWaitingLong
    # Set the time to what your approvers promise.
    expr: max by (job, resource, check) (vestibule_oldest_open_check_age_seconds) > 1200
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: "A write to {{ $labels.resource }} has waited for {{ $labels.check }} for over 20 minutes."
      description: "Run: kubectl vestibule pending {{ $labels.resource }} -A"
  - alert: VestibuleCheckNotAnswered
    expr: |
      sum by (job, resource, check, verdict) (
        increase(vestibule_check_duration_seconds_count{verdict=~"TimedOut|Skipped|Overridden"}[15m]) > 0
        or vestibule_check_duration_seconds_count{verdict=~"TimedOut|Skipped|Overridden"} unless vestibule_check_duration_seconds_count offset 15m
      )
    labels: {severity: critical}
    annotations:
      summary: "{{ $labels.check }} did not answer for a write to {{ $labels.resource }}, and its verdict is {{ $labels.verdict }}."
      description: "Run: kubectl get events -A --field-selector reason={{ $labels.verdict }}"
  - alert: VestibuleStateUnreadable
    expr: max by (job, resource) (vestibule_pending_objects{initializer="unreadable"}) > 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: "Some {{ $labels.resource }} have a state that the server cannot read, and stay hidden until they are deleted."
      description: "The server's log names them."
  - alert: VestibuleCreatesRefused
    expr: sum by (job) (rate(vestibule_held_creates_refused_total[2m])) > 0
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: "Creates get 429 because --max-held-creates are waiting."
      description: "Run: kubectl vestibule pending -A"
  - alert: VestibuleConfigurationNotLoaded
    expr: min by (job, source) (vestibule_configuration_last_load_successful) == 0
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: "The initializer configuration from the {{ $labels.source }} is invalid or cannot be read."
      description: "The server's log says why."
  - alert: VestibuleRuleMatchesNothing
    expr: max by (job, source) (vestibule_configuration_problems{reason=~"ResourceNotFound|FieldNotFound|FieldCannotWait"}) > 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: "A rule from the {{ $labels.source }} names a resource or a field that the server cannot gate."
      description: "The server's log names it."
