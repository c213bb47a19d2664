"""Guards, monitors and selectors. Each is imported only if it is used."""

KINDS = {
    "impact": "kraal.guards.impact:Impact",
    "budget": "kraal.guards.budget:Budget",
    "tokens": "kraal.guards.budget:Tokens",
    "lease": "kraal.guards.lease:Lease",
    "shield": "kraal.guards.shield:Shield",
    "risk": "kraal.guards.risk:Risk",
    "payments": "kraal.guards.payments:Payments",
    "quantilizer": "kraal.guards.quantilizer:Quantilizer",
    "price": "kraal.guards.price:Price",
    "resample": "kraal.guards.resample:Resample",
    "watch": "kraal.guards.monitors:Watch",
    "ensemble": "kraal.guards.monitors:Ensemble",
    "cautious": "kraal.guards.cautious:Cautious",
    "blocker": "kraal.guards.blocker:Blocker",
    "judge": "kraal.guards.overseers:Judge",
    "approval": "kraal.guards.overseers:Approval",
}
"""The names that `guards.yaml` knows. Anything else is named there by such a path."""

WORKSPACE_DEFAULTS: tuple[str, ...] = ("impact",)
"""Kinds that are on for a workspace, unless the file or the caller sets them."""
