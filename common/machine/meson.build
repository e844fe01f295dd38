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
if not cc.has_header_symbol('Zydis/Zydis.h', 'ZydisDecoderDecodeFull')
  error('Zydis must be version 4 or later; see docs/building.md')
endif
# It is loaded when it is needed, and so is not linked.
cc.has_header('capstone/capstone.h', required: true)
