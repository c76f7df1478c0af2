"""Runs a query log through the same core that guards live traffic."""
