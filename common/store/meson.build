common_sources += files(
  'archive.c',
  'catalog.c',
  'columns.c',
  'counts.c',
  'layout.c',
  'lease.c',
  'marks.c',
  'model.c',
  'segment.c',
  'slice.c',
  'slice_writer.c',
  'tree.c',
)
