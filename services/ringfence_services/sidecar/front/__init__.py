"""Everything between a client's socket and the replica, and between it and the upstream."""
