"""One small adapter a protocol. Each reads a request whole and rebuilds its response."""
