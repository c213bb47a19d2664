"""The plan language: ordinary Python, compiled to run on labelled values.

Start at `scope`. The label rules are in `rules`, and `machine` says how conditions reach the heap.
"""

from kraal.runtime.plan.declared import type_text
from kraal.runtime.plan.scope import Scope

__all__ = ["Scope", "type_text"]
