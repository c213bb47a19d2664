"""Guards, monitors and selectors."""
