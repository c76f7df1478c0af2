"""A membership audit of the certified protections, through a real sidecar."""
