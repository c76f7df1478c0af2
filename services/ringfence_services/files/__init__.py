"""Query logs and reference inputs, read from the files that people have."""
