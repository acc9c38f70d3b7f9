proxy = base
