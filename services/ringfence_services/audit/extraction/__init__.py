"""Attacks that copy a model, so that its owner can see how far a thief would get."""
