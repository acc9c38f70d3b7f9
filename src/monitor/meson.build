monitor_sources = files('census.c', 'disks.c', 'main.c', 'memory.c', 'traces.c')
programs += {'kitbox-monitor': {
  'main': static_library('kitbox-monitor', monitor_sources, dependencies: [isolate]),
  'needs': [isolate],
}}
