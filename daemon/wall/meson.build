daemon_sources += files(
  'ledger.c',
  'sleeper.c',
  'wall.c',
)
