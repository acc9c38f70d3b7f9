# Every program of a sanitized build links this.
sanitizer_hook = declare_dependency()
if get_option('b_sanitize') != 'none' and not get_option('fuzzers')
  sanitizer_hook = declare_dependency(
    link_with: static_library('sanitizer-hook', 'sanitizer_hook.c', include_directories: src),
    link_args: '-Wl,--undefined=sanitizer_hook',
  )
endif
