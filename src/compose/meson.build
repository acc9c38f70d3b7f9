compose = base
