common_sources += files(
  'breakdown.c',
  'calls.c',
  'common.c',
  'diff.c',
  'findings.c',
  'named_callers.c',
  'report.c',
  'services.c',
  'stat.c',
  'summary.c',
  'timeline.c',
  'waits.c',
)
