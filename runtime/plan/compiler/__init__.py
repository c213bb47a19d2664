"""From source to Python code that keeps labels.

`syntax` parses and refuses, `names` finds each name's variable, `declared` follows declared types,
`effects` sums up each region, and `statements`, `calls` and `expressions` write the code.
"""
