scratch = declare_dependency(sources: 'scratch.c')

# json_probe.c is built twice: on init's JSON library, and on jansson.
init_json = declare_dependency(
  link_with: [
    init_json_renamed,
    static_library('json-probe', 'json_probe.c', c_args: init_json_renaming, dependencies: base, build_by_default: false),
  ],
  sources: 'json_probe.c',
)

# tests/fuzz/fuzz_NAME.c, and what it links.
fuzz_targets = {
  'acp': [sandbox],
  'archive': [image_helper, scratch],
  'blocked': [sandbox],
  'descriptor': [compose],
  'dns': [proxy],
  'files': [sandbox, building],
  'git': [guard_helper],
  'hello': [proxy],
  'http1': [proxy],
  'http2': [proxy, declare_dependency(sources: 'wiretap.c')],
  'init': [image_helper, init_host_parts, scratch, declare_dependency(sources: ['init_mux.c', 'init_tree.c', 'init_watch.c'])],
  'json': [base, init_json],
  'judge': [judge, image_helper, scratch],
  'keys': [terminal],
  'layer': [image_helper, scratch],
  'manifest': [image_helper],
  'mask': [proxy],
  'output': [sandbox],
  'patterns': [policy],
  'recipe': [building],
  'refs': [sandbox],
  'registry': [registry_helper, scratch],
  'screen': [terminal_screen],
  'service': [ssh_helper],
  'sftp': [init_host_parts, scratch],
  'ssh': [ssh_helper],
  'terminal': [terminal],
  'tree': [tree_text, scratch],
  'tunnel': [proxy],
}

if get_option('fuzzers') or get_option('tests').enabled()
  fuzz_library = static_library('fuzz', 'fuzz.c', get_option('fuzzers') ? [] : 'replay.c', dependencies: base)
  fuzz_programs = []
  foreach name, needs : fuzz_targets
    program = executable(
      'fuzz_' + name,
      'fuzz_@0@.c'.format(name),
      dependencies: needs,
      link_whole: fuzz_library,
      link_args: get_option('fuzzers') ? '-fsanitize=fuzzer' : [],
    )
    test('corpus_' + name, program, args: meson.current_source_dir() / 'corpus' / name, timeout: 120)
    fuzz_programs += program
  endforeach
  alias_target('fuzzers', fuzz_programs)
endif
