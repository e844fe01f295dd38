bpf = get_option('bpf').require(
  host_machine.cpu_family() in ['x86_64', 'aarch64'],
  error_message: 'the BPF programs are for x86-64 and aarch64',
)
libbpf = dependency('libbpf', version: '>=1.0', required: bpf)
bpf_clang = find_program('clang', required: bpf, native: true)
bpftool = find_program('bpftool', '/usr/sbin/bpftool', required: bpf, native: true)
has_bpf = libbpf.found() and bpf_clang.found() and bpftool.found()
summary('BPF event source', has_bpf, bool_yn: true)

if not has_bpf
  daemon_sources += files('absent.c')
  subdir_done()
endif

bpf_flags = [
  '--target=bpf',
  '-mcpu=v3',
  '-D__TARGET_ARCH_' + (host_machine.cpu_family() == 'x86_64' ? 'x86' : 'arm64'),
  '-I', meson.project_source_root() / 'common',
  '-idirafter', libbpf.get_variable('includedir'),
  '-ffile-prefix-map=@0@/='.format(meson.project_source_root()),
  '-fdebug-compilation-dir=.',
  '-std=gnu17',
  '-O2',
  '-g',
  '-Wall',
  '-Wextra',
  '-Wno-unused-parameter',
  '-Wno-missing-field-initializers',
] + (get_option('werror') ? ['-Werror'] : [])
bpf_skeletons = []
foreach name : ['programs', 'heap']
  bpf_unlinked = custom_target(
    input: 'programs' / name + '.bpf.c',
    output: name + '.unlinked.o',
    depfile: name + '.d',
    command: [bpf_clang, bpf_flags, '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'],
  )
  # Linking leaves out the DWARF, and keeps the BTF.
  bpf_object = custom_target(
    input: bpf_unlinked,
    output: name + '.bpf.o',
    command: [bpftool, 'gen', 'object', '@OUTPUT@', '@INPUT@'],
  )
  bpf_skeletons += custom_target(
    input: bpf_object,
    output: name + '.skel.h',
    command: [bpftool, 'gen', 'skeleton', '@INPUT@', 'name', name + '_bpf'],
    capture: true,
  )
endforeach
daemon_sources += bpf_skeletons
daemon_sources += files(
  'bpf_source.c',
  'counts.c',
  'heap_program.c',
  'loader.c',
  'members.c',
  'outputs.c',
  'probe_costs.c',
  'stack_records.c',
  'uprobes.c',
  'waits.c',
)
daemon_deps += libbpf
