http_sources = files('http.c', 'http1_read.c', 'http1_write.c', 'queue.c')
http_needs = [policy]
http = declare_dependency(
  link_with: static_library('http', http_sources, dependencies: http_needs),
  dependencies: http_needs,
)
