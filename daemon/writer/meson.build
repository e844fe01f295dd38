daemon_sources += files(
  'slice_output.c',
  'code_output.c',
  'shared_file.c',
  'state_dir.c',
  'writer.c',
)
