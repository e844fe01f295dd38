common_sources += files(
  'folded.c',
  'formats.c',
  'jsonl.c',
  'listing.c',
  'output.c',
  'pprof.c',
  'protobuf.c',
  'problems.c',
  'reply_calls.c',
  'reply_common.c',
  'reply_report.c',
  'reply_stat.c',
  'reply_summary.c',
  'snapshot_debug.c',
  'script.c',
  'reply_timeline.c',
  'snapshot_file.c',
  'snapshot_import.c',
  'stack_tree.c',
)
subdir('flame')
common_sources += files('reply_diff.c')
