"""The tool manifest, the stock Rego and the engines that run it."""

from kraal.policies.cache import cache_folder
from kraal.policies.diff import Difference, diff_policies
from kraal.policies.loading import load_policy, policy_from_files
from kraal.policies.manifest import check_fields, check_tools

__all__ = [
    "Difference",
    "cache_folder",
    "check_fields",
    "check_tools",
    "diff_policies",
    "load_policy",
    "policy_from_files",
]
