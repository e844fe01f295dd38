common_sources += files(
  'aarch64.c',
  'code_pieces.c',
  'disassembly.c',
  'frame_shape.c',
  'frames.c',
  'instruction.c',
  'instruction_text.c',
  'x86.c',
)
common_deps += cc.find_library('Zydis', has_headers: 'Zydis/Zydis.h')
# It is loaded when it is needed, and so is not linked.
cc.has_header('capstone/capstone.h', required: true)
