isolate = base
