daemon_sources = []
daemon_deps = [common_dep, dependency('libuv')]

subdir('pubsub')
subdir('proc')
subdir('io')
subdir('containers')
subdir('writer')
subdir('images')
subdir('quota')
subdir('runtime')
subdir('record')
subdir('tasks')
subdir('offcpu')
subdir('capture')
subdir('config')
subdir('session')
subdir('trigger')
subdir('rpc')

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
