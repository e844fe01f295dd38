daemon_sources += files(
  'bpf_ends.c',
  'copyup.c',
  'debug_file_search.c',
  'debug_query.c',
  'identity.c',
  'image_cache.c',
  'image_index.c',
  'image_request.c',
  'inspector.c',
  'launch.c',
  'locate.c',
  'openers.c',
  'sandbox.c',
  'table_builders.c',
)
daemon_sources += files('../writer/shared_file.c')
daemon_deps += [dependency('libcap'), dependency('libseccomp')]
