"""The functions, methods and modules of the plan language. Importing it fills the registry."""

from kraal.runtime.plan.library import (
    atoms,
    containers,
    general,
    iterators,
    mappings,
    modules,
    patterns,
    schemas,
)

__all__ = [
    "atoms",
    "containers",
    "general",
    "iterators",
    "mappings",
    "modules",
    "patterns",
    "schemas",
]
