"""The tool manifest, the stock Rego and the engines that run it."""
