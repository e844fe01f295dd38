daemon_deps += [dependency('libcap'), dependency('libseccomp')]
daemon_sources += files(
  'bpf_ends.c',
  'copyup.c',
  'identity.c',
  'inquiry.c',
  'inspector.c',
  'launch.c',
  'library.c',
  'locate.c',
  'makers.c',
  'openers.c',
  'sandbox.c',
  'scout.c',
  'shelf.c',
  'ticket.c',
)
