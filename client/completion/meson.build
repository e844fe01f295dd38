install_data(
  'perfctl.bash',
  rename: 'perfctl',
  install_dir: get_option('datadir') / 'bash-completion/completions',
)
install_data(
  'perfctl.zsh',
  rename: '_perfctl',
  install_dir: get_option('datadir') / 'zsh/site-functions',
)
