# Only `./dev fuzz` builds these. They are declared in every build, so that the linter reads them.
# Each row: the name in fuzz_NAME.c, and what it links with.
fuzz_targets = [
  ['records', common_dep],
  ['perf_data', common_dep],
  ['segments', common_dep],
  ['snapshot', common_dep],
  ['images', common_dep],
  ['jit', common_dep],
  ['go', common_dep],
  ['requests', daemon_dep],
  ['spellings', [daemon_dep, client_dep]],
]
if get_option('runtimes')
  foreach name : ['python', 'hotspot', 'v8', 'php', 'ruby']
    fuzz_targets += [[name, common_dep]]
  endforeach
endif

harness = static_library(
  'harness',
  'bundle.c',
  'bundle_tree.c',
  'lookups.c',
  'questions.c',
  'runtime_target.c',
  '../unit/v8_process.c',
  dependencies: common_dep,
  build_by_default: false,
)

fuzz_programs = [
  executable(
    'seeds',
    'seeds.c',
    'seed_session.c',
    '../unit/perf_file.c',
    '../unit/synthetic.c',
    link_with: harness,
    dependencies: common_dep,
    build_by_default: false,
  ),
]
foreach row : fuzz_targets
  fuzz_programs += executable(
    'fuzz_' + row[0],
    'fuzz_@0@.c'.format(row[0]),
    link_args: '-fsanitize=fuzzer',
    link_with: harness,
    dependencies: row[1],
    build_by_default: false,
  )
endforeach
alias_target('fuzzers', fuzz_programs)
