common_sources += files('ruby.c')
