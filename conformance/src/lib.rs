//! The binaries of this package are what the official MCP conformance suite is run against. They
//! use the public API with default settings, as any application would.
