common_sources += files(
  'arena.c',
  'buffer.c',
  'digest_index.c',
  'error.c',
  'file.c',
  'huge_heap.c',
  'human.c',
  'intern.c',
  'json.c',
  'log.c',
  'md5.c',
  'memory.c',
  'path.c',
  'pool.c',
  'quantity.c',
  'suggest.c',
  'table.c',
  'text.c',
  'tree_waves.c',
  'typed.c',
  'words.c',
)

# `common_sources += embed.process('page.html')` defines `const char embedded_page_html[]`.
embed = generator(
  find_program('embed.sh'),
  output: '@PLAINNAME@.c',
  arguments: ['@INPUT@', '@OUTPUT@'],
)
