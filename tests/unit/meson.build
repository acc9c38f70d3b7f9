cmocka = dependency('cmocka', required: get_option('tests'))

# tests/unit/test_NAME.c, and what it links.
unit_tests = {
  'allow_list': [init_host_parts],
  'base': [base],
  'build': [building],
  'cells': [top],
  'citations': [judge, compose],
  'compose': [compose],
  'descriptor': [compose],
  'gate': [compose],
  'git': [git],
  'image': [image_helper],
  'init_hash': [trust, libraries['libcrypto']],
  'jobs': [store, terminal],
  'layers': [image_helper],
  'credential': [sandbox],
  'network_log': [sandbox],
  'policy': [policy],
  'proxy': [proxy],
  'proxy_confine': [proxy],
  'proxy_http1': [proxy],
  'qemu_events': [init_host_parts],
  'service_confine': [linux_confine],
  'services': [supervisor, service_helper],
  'relay': [sandbox],
  'repository_search': [workspace],
  'request': [sandbox],
  'screen': [terminal_screen],
  'screen_random': [terminal_screen],
  'settings': [store],
  'setup': [caps],
  'ssh': [ssh_helper],
  'terminal': [terminal],
  'tree': [tree],
  'vm': [sandbox],
  'walk': [wire],
}

if cmocka.found()
  foreach name, needs : unit_tests
    test(name, executable('test_' + name, 'test_@0@.c'.format(name), dependencies: [cmocka, needs]), timeout: 120)
  endforeach
endif
