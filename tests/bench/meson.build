executable('bench_unwind', 'bench_unwind.c', '../unit/self.c', dependencies: common_dep)
