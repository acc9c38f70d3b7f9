policy = base
