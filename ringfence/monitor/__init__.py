"""What callers have learned about a model, judged from their inputs alone."""
