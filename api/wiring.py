"""Puts the layers together with their defaults."""
