# Each row: the name in test_NAME.c, what it links with, and any helper sources.
unit_tests = [
  ['explain', common_dep, ['asking.c', 'synthetic.c']],
  ['timeline_view', common_dep, ['asking.c', 'synthetic.c']],
  ['marks', common_dep, ['asking.c', 'synthetic.c']],
  ['memory', common_dep, ['asking.c', 'synthetic.c']],
  ['annotate', client_dep, ['asking.c', 'synthetic.c']],
  ['breakdown', common_dep, ['asking.c', 'synthetic.c']],
  ['web_access', client_dep, []],
  ['base', common_dep, []],
  ['protocol', common_dep, []],
  ['server', daemon_dep, ['server_fixture.c']],
  ['client', client_dep, []],
  ['client_time', client_dep, []],
  ['image_cache', daemon_dep, ['inspect_fixture.c']],
  ['locate', daemon_dep, ['inspect_fixture.c']],
  ['debug', common_dep, []],
  ['demangle', common_dep, []],
  ['diff', common_dep, []],
  ['dpkg', client_dep, []],
  ['events', daemon_dep, []],
  ['forged', common_dep, ['asking.c', 'synthetic.c']],
  ['frames', common_dep, ['asking.c', 'synthetic.c']],
  ['gaps', common_dep, ['asking.c', 'synthetic.c']],
  ['history', common_dep, ['asking.c', 'synthetic.c']],
  ['image', common_dep, ['self.c']],
  ['kallsyms', common_dep, ['self.c']],
  ['unwind', common_dep, ['self.c', 'unwind_subjects.S', 'unwind_debug_frame.S']],
  ['machine', common_dep, ['self.c', 'machine_subjects.S']],
  ['named_callers', common_dep, ['asking.c', 'synthetic.c']],
  ['other_stacks', daemon_dep, []],
  ['quality', common_dep, ['asking.c', 'synthetic.c']],
  ['query', common_dep, ['asking.c', 'synthetic.c']],
  ['wait_sites', common_dep, []],
  ['wakers', common_dep, ['asking.c', 'synthetic.c']],
  ['order', common_dep, ['asking.c', 'synthetic.c']],
  ['perf_data', common_dep, ['perf_file.c']],
  ['probe', common_dep, []],
  ['ranges', common_dep, []],
  ['record', common_dep, []],
  ['segment', common_dep, []],
  ['spool', common_dep, []],
  ['stat', common_dep, ['asking.c', 'synthetic.c']],
  ['task_history', common_dep, []],
  ['trace', common_dep, []],
  ['pipeline', daemon_dep, ['asking.c', 'synthetic.c', 'pipeline.c', 'world.c']],
  ['task_table', daemon_dep, ['asking.c', 'synthetic.c', 'pipeline.c', 'world.c']],
  ['process_limits', daemon_dep, ['asking.c', 'synthetic.c', 'pipeline.c', 'world.c']],
  ['counter_attribution', daemon_dep, []],
  ['heap', daemon_dep, []],
  ['io', daemon_dep, []],
  ['record_queue', daemon_dep, []],
  ['periods', daemon_dep, []],
  ['state_times', daemon_dep, []],
  ['condition', common_dep, []],
  ['trigger', daemon_dep, []],
  ['stack_bounds', daemon_dep, []],
  ['context', daemon_dep, ['asking.c', 'synthetic.c', 'pipeline.c']],
  ['selector', daemon_dep, []],
  ['containers', daemon_dep, []],
  ['services', common_dep, ['asking.c', 'synthetic.c']],
  ['recording', daemon_dep, ['asking.c', 'synthetic.c', 'pipeline.c']],
  [
    'simulation',
    daemon_dep,
    ['simulation_compaction.c', 'simulation_daemon.c', 'simulation_disk.c', 'simulation_oracle.c'],
  ],
]
if get_option('runtimes')
  unit_tests += [['java_names', common_dep, []]]
  unit_tests += [['php', common_dep, []]]
  unit_tests += [['python', common_dep, []]]
  unit_tests += [['v8', common_dep, ['v8_process.c']]]
endif
if has_bpf
  unit_tests += [['stack_records', daemon_dep, bpf_skeletons]]
endif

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
