"""Published extraction experiments, repeated with Ringfence among the defences."""
