daemon_sources = []
daemon_deps = [common_dep, dependency('libuv')]

subdir('bus')
subdir('proc')
subdir('inspect')
subdir('jit')
subdir('record')
subdir('watch')
subdir('wall')
subdir('capture')
subdir('session')
subdir('trigger')
subdir('control')

daemon_include = include_directories('.')
daemon_dep = declare_dependency(
  link_with: static_library(
    'daemon',
    daemon_sources,
    include_directories: daemon_include,
    dependencies: daemon_deps,
  ),
  include_directories: daemon_include,
  dependencies: daemon_deps,
)
