# Each page NAME.SECTION is made from NAME.SECTION.scd.
man_pages = [
  'perfctl.1',
  'perfctl-annotate.1',
  'perfctl-diff.1',
  'perfctl-explain.1',
  'perfctl-export.1',
  'perfctl-flame.1',
  'perfctl-mark.1',
  'perfctl-push.1',
  'perfctl-report.1',
  'perfctl-stat.1',
  'perfctl-timeline.1',
  'perfctl-top.1',
  'perfctl-trigger.1',
  'perfctl-watch.1',
  'perfctl-web.1',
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
      command: [find_program('scdoc.sh'), scdoc],
      feed: true,
      capture: true,
      install: true,
      install_dir: get_option('mandir') / 'man' + page.split('.')[-1],
    )
  endforeach
endif
