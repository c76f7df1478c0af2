"""A real model, the sidecar, honest callers and a ring, all on loopback."""
