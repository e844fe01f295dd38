capabilities = [
  'CAP_PERFMON',
  'CAP_BPF',
  'CAP_SYS_ADMIN',
  'CAP_SYS_PTRACE',
  'CAP_DAC_READ_SEARCH',
  'CAP_CHECKPOINT_RESTORE',
  'CAP_SYSLOG',
  'CAP_IPC_LOCK',
  'CAP_NET_ADMIN',
]

# systemd looks under lib/ of both /usr and /usr/local, whatever the libdir is.
configure_file(
  input: 'perfd.service.in',
  output: 'perfd.service',
  configuration: {
    'sbindir': get_option('prefix') / get_option('sbindir'),
    'capabilities': ' '.join(capabilities),
  },
  install_dir: 'lib/systemd/system',
)
install_data('perfd.socket', install_dir: 'lib/systemd/system')
# Not in /etc, where installing again would overwrite the operator's own.
install_data('perfd.conf', install_dir: get_option('datadir') / 'doc/perfd/examples')
install_data('perfd.sysusers', rename: 'perfd.conf', install_dir: 'lib/sysusers.d')

foreach unit : ['perfd-metrics.service', 'perfd-push.service']
  configure_file(
    input: unit + '.in',
    output: unit,
    configuration: {'bindir': get_option('prefix') / get_option('bindir')},
    install_dir: 'lib/systemd/system',
  )
endforeach
install_data('perfd-metrics.timer', install_dir: 'lib/systemd/system')
install_data('perfd-push.sysusers', rename: 'perfd-push.conf', install_dir: 'lib/sysusers.d')
