# `./dev fuzz` links these with libFuzzer. In any other build they get a plain main() and are not
# optimized, so that `./dev test` can afford to check that they still build.
# Each row: the name in fuzz_NAME.c, and what it links with.
fuzz_targets = [
  ['records', common_dep],
  ['perf_data', common_dep],
  ['segments', common_dep],
  ['snapshot', common_dep],
  ['images', common_dep],
  ['code', common_dep],
  ['jit', common_dep],
  ['go', common_dep],
  ['go_heap', common_dep],
  ['requests', daemon_dep],
  ['spellings', [daemon_dep, client_dep]],
]
if get_option('runtimes')
  foreach name : ['python', 'hotspot', 'v8', 'php', 'ruby']
    fuzz_targets += [[name, common_dep]]
  endforeach
endif

is_fuzzing = '-fsanitize=fuzzer-no-link' in get_option('c_args')
common_arguments = {
  'build_by_default': false,
  'override_options': is_fuzzing ? [] : ['optimization=0', 'debug=false'],
}

harness = static_library(
  'harness',
  'bundle.c',
  'bundle_tree.c',
  'lookups.c',
  'questions.c',
  'runtime_target.c',
  is_fuzzing ? [] : 'replay.c',
  '../unit/v8_process.c',
  dependencies: common_dep,
  kwargs: common_arguments,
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
    kwargs: common_arguments,
  ),
]
foreach row : fuzz_targets
  fuzz_programs += executable(
    'fuzz_' + row[0],
    'fuzz_@0@.c'.format(row[0]),
    link_args: is_fuzzing ? '-fsanitize=fuzzer' : '-Wl,--strip-debug',
    link_with: harness,
    dependencies: row[1],
    kwargs: common_arguments,
  )
endforeach
alias_target('fuzzers', fuzz_programs)
