common_sources += files('hotspot.c')
