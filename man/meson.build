# Each page NAME.SECTION is made from NAME.SECTION.scd.
man_pages = [
  'perfctl.1',
  'perfd.conf.5',
  'perfd.8',
  'perfd-varlink.7',
]

scdoc = find_program('scdoc', required: false)
if scdoc.found()
  foreach page : man_pages
    custom_target(
      page,
      input: page + '.scd',
      output: page,
      command: scdoc,
      feed: true,
      capture: true,
      install: true,
      install_dir: get_option('mandir') / 'man' + page.split('.')[-1],
    )
  endforeach
endif
