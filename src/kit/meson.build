kit = base
