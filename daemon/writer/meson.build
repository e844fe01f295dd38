daemon_sources += files(
  'slice_output.c',
  'state_dir.c',
  'writer.c',
)
