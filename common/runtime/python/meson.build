common_sources += files('python.c')
