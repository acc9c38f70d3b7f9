registry_sources = files('api.c', 'client.c', 'main.c', 'manifests.c')
