common_sources += files('php.c')
