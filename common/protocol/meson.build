common_sources += files(
  'answer.c',
  'answer_diff.c',
  'client.c',
  'data.c',
  'errors.c',
  'frame.c',
  'interface.c',
  'interface_check.c',
  'request.c',
  'strict.c',
)
common_sources += embed.process('io.perfd.varlink', 'org.varlink.service.varlink')
