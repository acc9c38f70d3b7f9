# Finds what kitbox is built with. All that is missing or too old is named in one message, before anything compiles.
# Other folders take their dependencies from the dictionary `libraries`.

# The name for pkg-config, and the oldest version that has all that we call.
oldest_versions = {
  'fuse3': '3.10', # Ubuntu 22.04's
  'jansson': '2.13', # json_object_update_new()
  'libarchive': '3.3.3', # zstd
  'libcares': '1.16', # ares_getaddrinfo()
  'libcrypto': '3.0', # OSSL_PARAM
  'libcurl': '7.66', # CURLINFO_RETRY_AFTER
  'libgit2': '1.1', # Ubuntu 22.04's
  'libisal': '2.24', # reads gzip's header and trailer
  'libmd': '0', # any
  'libmnl': '1.0.3',
  'libnftnl': '1.1.2',
  'libnghttp2': '1.20', # nghttp2_option_set_no_closed_streams()
  'libseccomp': '2.5', # SCMP_ACT_NOTIFY
  'libsecret-1': '0.7',
  'libssh': '0.9',
  'libssl': '3.0',
  'libuv': '1.4.2',
  'libzstd': '1.3.8', # ZSTD_MAGIC_SKIPPABLE_MASK
  'ncursesw': '6.0',
  're2': '0', # any; until 2023 every release called itself 0.0.0
  'sqlite3': '3.36', # sqlite3_serialize()
  'vterm': '0.1',
  'yaml-0.1': '0', # any
  'zlib': '1.2.5', # inflateReset2()
}
oldest_glibc = '2.34' # close_range()
oldest_linux_headers = '5.13' # Landlock

# `kitbox` starts sooner with these linked in than loaded. Fedora and Arch ship no archives of them, so there it
# loads them. Each has its archive's name, and a program that links only if all that the archive needs is there.
preferably_static = {
  'jansson': ['jansson', '#include <jansson.h>\nint main() { return !json_object(); }'],
  'libmd': ['md', '#include <sha2.h>\nint main() { SHA2_CTX context; SHA256Init(&context); }'],
  're2': ['re2', '#include <re2/re2.h>\nint main() { return RE2("").ok(); }'],
  'sqlite3': ['sqlite3', '#include <sqlite3.h>\nint main() { return sqlite3_initialize(); }'],
  'yaml-0.1': ['yaml', '#include <yaml.h>\nint main() { yaml_parser_t parser; yaml_parser_initialize(&parser); }'],
}

# Each is a name, its oldest version, and the version that is installed, if any.
requirements = []

libraries = {}
foreach name, oldest : oldest_versions
  found = dependency(name, method: 'pkg-config', include_type: 'system', required: false)
  libraries += {name: found}
  requirements += [[name, oldest, found.found() ? found.version() : '']]
endforeach

glibc = ''
glibc_minor = cc.get_define('__GLIBC_MINOR__', prefix: '#include <features.h>')
if glibc_minor != ''
  glibc = cc.get_define('__GLIBC__', prefix: '#include <features.h>') + '.' + glibc_minor
endif
requirements += [['glibc', oldest_glibc, glibc]]

linux_headers = ''
if cc.has_header('linux/version.h')
  code = cc.get_define('LINUX_VERSION_CODE', prefix: '#include <linux/version.h>').to_int()
  linux_headers = '@0@.@1@'.format(code / 65536, code / 256 % 256)
endif
requirements += [['Linux headers', oldest_linux_headers, linux_headers]]

problems = []
foreach requirement : requirements
  name = requirement[0]
  oldest = requirement[1]
  installed = requirement[2]
  if installed == ''
    problems += '@0@: not installed'.format(name)
  elif installed.version_compare('< ' + oldest)
    problems += '@0@: @1@ is installed, but @2@ or later is needed'.format(name, installed, oldest)
  endif
endforeach

# The fuzzers' flags rule out a static program, and that build makes none.
if not get_option('fuzzers')
  empty = 'int main(void) { return 0; }'
  static_pie = ['-fPIE', '-static-pie']
  if not cc.links(empty, args: static_pie, name: 'a static PIE')
    problems += 'libc.a: a static PIE cannot be linked; on Fedora, install glibc-static'
  elif not meson.is_cross_build() and cc.run(empty, args: static_pie, name: 'a static PIE').returncode() != 0
    # glibc's start-up code crashes in one that has a search path for libraries.
    problems += 'libc.a: a static PIE does not run; LDFLAGS and the compiler must add no -rpath'
  endif
endif

if problems.length() > 0
  error('kitbox cannot be built with this host\'s libraries:\n  ' + '\n  '.join(problems))
endif

# For init, which has its own implementation.
jansson_header = libraries['jansson'].partial_dependency(compile_args: true, includes: true)

cpp = meson.get_compiler('cpp')
foreach name, library : preferably_static
  program = library[1]
  if not cc.find_library(library[0], static: true, required: false).found()
    continue
  endif
  archive = dependency(name, method: 'pkg-config', include_type: 'system', static: true)
  # A shared RE2 loads the shared C++ library, and a program must not have two. So both are static, or neither.
  link_args = name == 're2' ? ['-static-libstdc++', '-static-libgcc'] : []
  if cpp.links(program, dependencies: archive, args: link_args, name: 'static ' + name)
    libraries += {name: declare_dependency(dependencies: archive, link_args: link_args)}
  endif
endforeach
