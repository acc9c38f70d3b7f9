registry_api_sources = files('api.c', 'client.c', 'manifests.c')
registry_sources = registry_api_sources + files('main.c')
