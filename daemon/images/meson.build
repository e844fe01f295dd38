daemon_sources += files(
  'bpf_ends.c',
  'child.c',
  'code_job.c',
  'copyup.c',
  'debug_file_search.c',
  'debug_query.c',
  'identity.c',
  'image_cache.c',
  'image_index.c',
  'inspector.c',
  'launch.c',
  'locate.c',
  'open_job.c',
  'sandbox.c',
  'table_jobs.c',
)
daemon_deps += [dependency('libcap'), dependency('libseccomp')]
