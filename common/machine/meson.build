common_sources += files(
  'aarch64.c',
  'frame_shape.c',
  'frames.c',
  'instruction.c',
  'x86.c',
)
common_deps += cc.find_library('Zydis', has_headers: 'Zydis/Zydis.h')
