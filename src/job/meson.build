job_sources = files('closing.c', 'main.c', 'screen_link.c', 'screen_server.c', 'viewers.c')
job_needs = [sandbox, terminal_screen, linux_confine]
programs += {'kitbox-job': {
  'main': static_library('kitbox-job', job_sources, dependencies: job_needs),
  'needs': job_needs,
}}
