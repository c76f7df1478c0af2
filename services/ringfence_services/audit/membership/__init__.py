"""Asks whether an endpoint gives away which records its model was trained on."""
