daemon_sources += files('io_pool.c', 'user_shares.c')
