common_sources += embed.process('io.perfd.varlink', 'org.varlink.service.varlink')
common_sources += files(
  'client.c',
  'data.c',
  'errors.c',
  'frame.c',
  'interface.c',
  'interface_check.c',
  'strict.c',
)
common_sources += files('answer.c', 'request.c')
common_sources += files('answer_diff.c')
