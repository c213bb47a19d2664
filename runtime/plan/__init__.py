"""The plan language: ordinary Python, compiled to run on labelled values."""
