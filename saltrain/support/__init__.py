"""What every layer needs and none owns: errors, registries, files, threads and the cache."""
