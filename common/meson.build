common_sources = []
common_deps = [
  dependency('threads'),
  cc.find_library('m'),
  dependency('json-c'),
  dependency('libsystemd'),
  dependency('libzstd'),
  dependency('libxxhash'),
  dependency('zlib'),
]

# A folder may use only the folders above it.
subdir('base')
subdir('analysis')
subdir('condition')
subdir('kernel')
subdir('perfdata')
subdir('machine')
subdir('maps')
subdir('elf')
subdir('debuginfo')
subdir('heap')
subdir('runtime')
subdir('unwind')
subdir('store')
subdir('query')
subdir('symbolize')
subdir('query/engine')
subdir('query/sources')
subdir('compaction')
subdir('query/views')
subdir('query/explain')
subdir('query/annotate')
subdir('export')
subdir('protocol/replies')
subdir('export/page')
subdir('export/flame')
subdir('export/formats')
subdir('export/snapshot')
subdir('protocol')

common_include = include_directories('.')
common_dep = declare_dependency(
  link_with: static_library(
    'common',
    common_sources,
    include_directories: common_include,
    dependencies: common_deps,
  ),
  include_directories: common_include,
  dependencies: common_deps,
)
