cmocka = dependency('cmocka', required: false)

subdir('workloads')
if cmocka.found()
  subdir('unit')
endif
subdir('bench')
subdir('fuzz')
