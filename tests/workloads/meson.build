# Workloads are built alike in every kind of build: optimized and without frame pointers, as
# distributions ship programs, and with each call left as a frame that tests can look for.
workload_options = ['optimization=2', 'b_sanitize=none']
workload_args = ['-fomit-frame-pointer', '-fno-optimize-sibling-calls']

foreach name : [
  'accounted',
  'counted',
  'crowd',
  'generator',
  'holders',
  'leaker',
  'periodic',
  'puppet',
  'sample',
  'shop',
  'sleepers',
  'stopwatch',
  'storm',
  'waiter',
]
  executable(
    name,
    name + '.c',
    c_args: workload_args,
    dependencies: dependency('threads'),
    override_options: workload_options,
  )
endforeach

executable(
  'leaky',
  'heap/leaky.c',
  c_args: workload_args,
  dependencies: dependency('threads'),
  override_options: workload_options,
)

executable(
  'instant',
  'instant.c',
  c_args: [workload_args, '-fno-stack-protector'],
  link_args: ['-static', '-nostartfiles', '-Wl,--entry=begin'],
  override_options: workload_options,
)

foreach name : ['plugin_one', 'plugin_two']
  shared_module(
    name,
    'plugin.c',
    name_prefix: '',
    c_args: [workload_args, '-DSPINNER=spin_in_' + name],
    override_options: workload_options,
  )
endforeach

foreach name : ['hanging_disk', 'old_kernel', 'slow_proc']
  shared_module(
    name,
    name + '.c',
    name_prefix: '',
    override_options: workload_options,
  )
endforeach

# Tests build their own copies. These keep them under the compiler's warnings and the linter.
foreach name : ['branching', 'folded', 'inlined', 'member_loader', 'mover', 'stubs']
  executable(name, name + '.c', override_options: workload_options)
endforeach
executable(
  'edges',
  'edges.c',
  c_args: [workload_args, cc.get_supported_arguments('-fno-stack-clash-protection')],
  dependencies: dependency('threads'),
  override_options: workload_options,
)
static_library('member', 'member.c', override_options: workload_options)
