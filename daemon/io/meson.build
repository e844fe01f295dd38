daemon_sources += files('io_pool.c')
