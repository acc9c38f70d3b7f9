executable('bench-matcher', 'matcher.c', dependencies: policy, build_by_default: false)
