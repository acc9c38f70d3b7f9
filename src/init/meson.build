init = base
