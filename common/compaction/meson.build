common_sources += files(
  'compact.c',
  'leaf_table.c',
  'merge_counts.c',
  'merge_memory.c',
  'merge_samples.c',
  'merge_totals.c',
  'merger.c',
  'schedule.c',
  'totals_tables.c',
)
