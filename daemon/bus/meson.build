daemon_sources += files('bus.c')
