common_sources += files(
  'archive.c',
  'catalog.c',
  'columns.c',
  'counts.c',
  'layout.c',
  'marks.c',
  'model.c',
  'segment.c',
  'slice.c',
  'slice_writer.c',
  'tree.c',
)
