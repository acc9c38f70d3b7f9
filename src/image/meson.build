image = base
