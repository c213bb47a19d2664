"""The code that runs in a sandbox.

Its source is sent to a Python that may be an image's own, so it uses only the standard library of
3.9, relative imports and the cloudpickle that is sent with it.
The host shares `wire`, `tree`, `tunnel` and `values` with it.
"""
