common_sources += files(
  'annotation.c',
  'choice.c',
  'functions.c',
  'native.c',
)
