"""The closed world in which end-to-end tests, benchmarks and the demo run. See docs/testing.md."""
