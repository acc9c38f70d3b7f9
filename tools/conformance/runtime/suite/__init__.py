"""The runtime conformance suite. It knows a runtime only through its adapter."""
