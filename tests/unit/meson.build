# Each row: the name in test_NAME.c, what it links with, and any helper sources.
unit_tests = [
  ['activity', common_dep, ['asking.c', 'synthetic.c']],
  ['marks', common_dep, ['asking.c', 'synthetic.c']],
  ['base', common_dep, []],
  ['protocol', common_dep, []],
  ['server', daemon_dep, ['server_fixture.c']],
  ['client', client_dep, []],
  ['client_time', client_dep, []],
  ['library', daemon_dep, ['inspect_fixture.c']],
  ['locate', daemon_dep, ['inspect_fixture.c']],
  ['debug', common_dep, []],
  ['demangle', common_dep, []],
  ['diff', common_dep, []],
  ['events', common_dep, []],
  ['forged', common_dep, ['asking.c', 'synthetic.c']],
  ['image', common_dep, ['self.c']],
  ['kallsyms', common_dep, ['self.c']],
  ['unwind', common_dep, ['self.c', 'unwind_subjects.S', 'unwind_debug_frame.S']],
  ['quality', common_dep, ['asking.c', 'synthetic.c']],
  ['query', common_dep, ['asking.c', 'synthetic.c']],
  ['order', common_dep, ['asking.c', 'synthetic.c']],
  ['perf_data', common_dep, ['perf_file.c']],
  ['record', common_dep, []],
  ['segment', common_dep, []],
  ['spool', common_dep, []],
  ['stat', common_dep, ['asking.c', 'synthetic.c']],
  ['timeline', common_dep, []],
  ['trace', common_dep, []],
  ['pipeline', daemon_dep, ['asking.c', 'synthetic.c', 'pipeline.c', 'world.c']],
  ['tracker', daemon_dep, ['asking.c', 'synthetic.c', 'pipeline.c', 'world.c']],
  ['meter', daemon_dep, []],
  ['ledger', daemon_dep, []],
  ['condition', common_dep, []],
  ['trigger', daemon_dep, []],
  ['rules', daemon_dep, []],
  ['recording', daemon_dep, ['asking.c', 'synthetic.c', 'pipeline.c']],
]

foreach row : unit_tests
  test(
    row[0],
    executable(
      'test_' + row[0],
      'test_@0@.c'.format(row[0]),
      row[2],
      dependencies: [row[1], cmocka],
      # It unwinds itself, and optimized code is the harder case.
      override_options: row[0] == 'unwind' ? ['optimization=2'] : [],
    ),
    suite: 'unit',
    timeout: 300,
  )
endforeach
