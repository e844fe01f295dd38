common_sources += files(
  'address_space.c',
  'moved_code.c',
  'task_history.c',
)
