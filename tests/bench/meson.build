executable('bench_unwind', 'bench_unwind.c', '../unit/self.c', dependencies: common_dep)
executable('bench_query', 'bench_query.c', '../unit/synthetic.c', dependencies: common_dep)
executable('make_history', 'make_history.c', dependencies: common_dep)
executable('many_stacks', 'many_stacks.c', '../unit/synthetic.c', dependencies: common_dep)
executable(
  'bench_host',
  ['bench_host.c', 'host_corpus.c', 'host_replay.c', '../unit/synthetic.c'],
  dependencies: daemon_dep,
)
