daemon_sources += files('container_cache.c', 'container_state.c')
