"""The plan verifier: every call that a plan could make, judged before any of it runs.

It interprets the plan on `bounds` in place of values. `control`, `expressions`, `statements` and
`library` follow the language, `world` follows the manifest, and `judge` asks the policy.
"""

from kraal.runtime.verify.verifier import verify

__all__ = ["verify"]
