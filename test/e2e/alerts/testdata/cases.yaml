rule_files: [../../../../deploy/alerts.yaml]
tests:
- name: a healthy server
  interval: 1m
  input_series:
  - {series: 'vestibule_oldest_pending_age_seconds{job="s",resource="r",initializer="i"}', values: 3+0x40}
  - {series: 'vestibule_pending_objects{job="s",resource="r",initializer="i"}', values: 9+0x40}
  - {series: 'vestibule_step_duration_seconds_count{job="s",resource="r",initializer="i",outcome="finished"}', values: 0+9x40}
  - {series: 'vestibule_step_duration_seconds_count{job="s",resource="r",initializer="i",outcome="timed_out"}', values: 1+0x40}
  - {series: 'vestibule_held_creates_refused_total{job="s"}', values: 0 5+0x40}
  - {series: 'vestibule_configuration_last_load_successful{job="s",source="api"}', values: 0 1+0x40}
  - {series: 'vestibule_configuration_problems{job="s",source="files",reason="ResourceNotFound"}', values: 1 0+0x40}
  - {series: 'vestibule_configuration_problems{job="s",source="files",reason="NeverWatched"}', values: 1+0x40}
  - {series: 'vestibule_oldest_pending_age_seconds{job="s",resource="r",initializer="checks.vestibule.dev"}', values: 900+0x40}
  - {series: 'vestibule_oldest_open_check_age_seconds{job="s",resource="r",check="c"}', values: 900+0x40}
  - {series: 'vestibule_check_duration_seconds_count{job="s",resource="r",check="c",verdict="Rejected"}', values: 0+9x40}
  promql_expr_test:
  - {eval_time: 30m, expr: ALERTS, exp_samples: []}
- name: a server in trouble
  interval: 1m
  input_series:
  - {series: 'vestibule_oldest_pending_age_seconds{job="s",resource="r",initializer="i"}', values: 0+60x40}
  - {series: 'vestibule_pending_objects{job="s",resource="r",initializer="unreadable"}', values: 1+0x40}
  - {series: 'vestibule_step_duration_seconds_count{job="s",resource="r",initializer="often",outcome="skipped"}', values: 0+1x40}
  - {series: 'vestibule_step_duration_seconds_count{job="s",resource="r",initializer="once",outcome="timed_out"}', values: _x25 1+0x15}
  - {series: 'vestibule_held_creates_refused_total{job="s"}', values: 0+5x40}
  - {series: 'vestibule_configuration_last_load_successful{job="s",source="files"}', values: 1 0+0x40}
  - {series: 'vestibule_configuration_problems{job="s",source="files",reason="ResourceNotFound"}', values: 1+0x40}
  - {series: 'vestibule_oldest_open_check_age_seconds{job="s",resource="r",check="c"}', values: 0+60x40}
  - {series: 'vestibule_check_duration_seconds_count{job="s",resource="r",check="c",verdict="Overridden"}', values: _x25 1+0x15}
  promql_expr_test:
  - eval_time: 30m
    expr: sum by (alertname) (ALERTS{alertstate="firing"})
    exp_samples:
    - {labels: '{alertname="VestibuleObjectWaitingLong"}', value: 1}
    - {labels: '{alertname="VestibuleInitializerTimingOut"}', value: 2}
    - {labels: '{alertname="VestibuleStateUnreadable"}', value: 1}
    - {labels: '{alertname="VestibuleCreatesRefused"}', value: 1}
    - {labels: '{alertname="VestibuleConfigurationNotLoaded"}', value: 1}
    - {labels: '{alertname="VestibuleRuleMatchesNothing"}', value: 1}
    - {labels: '{alertname="VestibuleCheckWaitingLong"}', value: 1}
    - {labels: '{alertname="VestibuleCheckNotAnswered"}', value: 1}
