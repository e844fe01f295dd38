common_sources += files(
  'demangle.c',
  'elf_file.c',
  'frames.c',
  'go.c',
  'image.c',
  'jit_log.c',
  'jit_names.c',
  'kallsyms.c',
  'plt.c',
  'ranges.c',
  'rules.c',
  'stubs.c',
  'symbols.c',
  'table.c',
  'table_build.c',
)
common_deps += [
  dependency('libelf'),
  dependency('libdw'),
  dependency('liblzma'),
  cc.find_library('iberty', has_headers: 'libiberty/demangle.h'),
]
