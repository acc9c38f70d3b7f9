project(
  'kitbox',
  ['c', 'cpp'],
  version: '0.1.0',
  license: 'Apache-2.0',
  meson_version: '>= 0.56',
  default_options: [
    'c_std=gnu17',
    'cpp_std=gnu++17',
    'warning_level=2',
    'buildtype=debugoptimized',
    'b_pie=true',
  ],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-U_FORTIFY_SOURCE',
  '-D_FORTIFY_SOURCE=@0@'.format(get_option('b_sanitize') == 'none' ? 2 : 0),
  '-fstack-protector-strong',
  '-fstack-clash-protection',
  language: ['c', 'cpp'],
)
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DKITBOX_VERSION="@0@"'.format(meson.project_version()),
  '-fno-plt',
  '-ffunction-sections',
  '-fdata-sections',
  '-Wconversion',
  '-Wformat=2',
  '-Wimplicit-fallthrough',
  '-Wmissing-prototypes',
  '-Wshadow',
  '-Wstrict-prototypes',
  '-Wundef',
  '-Wvla',
  '-Wwrite-strings',
  '-Wno-missing-field-initializers',
  language: 'c',
)
add_project_link_arguments('-Wl,-z,relro,-z,now,--gc-sections', language: ['c', 'cpp'])

src = include_directories('src')
subdir('libraries')

# init runs in images that have no C library of ours, so it is static, which rules out the sanitizers. A folder that
# init uses builds a second library with these arguments.
for_init = {
  'include_directories': src,
  'dependencies': jansson_header,
  'override_options': ['b_sanitize=none'],
}
# {name: {main: a library with main(), needs: what it links}}. Folders add to it, and the programs are linked here so
# that they land side by side.
programs = {}
subdir('tests')

# The libraries, in order: each may use only those before it. scripts/layers.py checks that.
subdir('src/base')
subdir('src/policy')
subdir('src/kit')
subdir('src/compose')
subdir('src/linux')
subdir('src/git')
subdir('src/tree')
subdir('src/terminal')
subdir('src/wire')
subdir('src/trust')
subdir('src/http')
subdir('src/credential')
subdir('src/image')
subdir('src/judge')
subdir('src/build')
subdir('src/guard')
subdir('src/isolate')
subdir('src/store')
subdir('src/control')
subdir('src/secret')
subdir('src/workspace')
subdir('src/caps')
subdir('src/planner')
subdir('src/sandbox')
subdir('src/ssh')

# The programs, which nothing else uses.
subdir('src/cli')
subdir('src/init')
subdir('src/job')
subdir('src/monitor')
subdir('src/proxy')
subdir('src/supervisor')
subdir('src/top')

foreach name, program : programs
  executable(name, link_whole: program['main'], dependencies: program['needs'])
endforeach
executable(
  'kitbox-init',
  link_whole: init_code,
  link_with: init_needs,
  link_args: '-static-pie',
  pie: true,
  override_options: ['b_sanitize=none'],
)

subdir('tools/conformance')
configure_file(input: adapter_source, output: 'kitbox-adapter', copy: true)
configure_file(input: 'packaging/kitbox-apparmor', output: 'kitbox-apparmor', copy: true)
custom_target(
  'kitbox-runtime-suite',
  output: 'kitbox-runtime-suite',
  command: ['sh', '-c', pack_suite, 'sh', suite_folder, '@OUTPUT@'],
  depend_files: suite_sources,
  build_by_default: true,
)

subdir('bench')
subdir('kits')
subdir('tests/unit')
subdir('tests/fuzz')
