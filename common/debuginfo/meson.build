common_sources += files(
  'aliases.c',
  'code_read.c',
  'debug_read.c',
  'debug_search.c',
  'debuginfod.c',
  'file_access.c',
  'lines.c',
  'other_roots.c',
  'source_checksums.c',
  'split_dwarf.c',
)
