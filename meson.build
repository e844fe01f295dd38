project(
  'perfd',
  'c',
  version: '0.2.0',
  license: 'MIT',
  meson_version: '>=0.61',
  default_options: ['c_std=gnu17', 'warning_level=2', 'buildtype=debugoptimized'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DPERFD_VERSION="@0@"'.format(meson.project_version()),
  '-DPERFD_RUNTIMES=@0@'.format(get_option('runtimes').to_int()),
  cc.get_supported_arguments(
    '-Wshadow',
    '-Wvla',
    '-Wformat=2',
    '-Wno-format-nonliteral',
    '-Wstrict-prototypes',
    '-Wmissing-prototypes',
    '-Wno-unused-parameter',
    '-Wno-missing-field-initializers',
    '-fno-strict-aliasing',
    '-fstack-protector-strong',
  ),
  language: 'c',
)

subdir('common')
subdir('daemon')
subdir('client')

# The programs are declared here so that they land at the top of the build directory.
perfd = executable(
  'perfd',
  'daemon/main.c',
  dependencies: daemon_dep,
  install: true,
  install_dir: get_option('sbindir'),
)
perfctl_push = executable(
  'perfctl-push',
  'client/main.c',
  push_sources,
  dependencies: [client_dep, dependency('libcurl')],
  install: true,
  install_dir: helper_dir,
)
perfctl_web = executable(
  'perfctl-web',
  'client/main.c',
  web_sources,
  dependencies: [client_dep, dependency('libmicrohttpd', version: '>=0.9.74')],
  install: true,
  install_dir: helper_dir,
)
perfctl = executable(
  'perfctl',
  'client/main.c',
  dependencies: client_dep,
  link_depends: [perfctl_push, perfctl_web], # so that whoever builds one has all
  install: true,
)

subdir('man')
subdir('systemd')
if get_option('tests')
  subdir('tests')
endif
