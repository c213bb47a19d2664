"""Labels, the plan language, the gate, sessions and the audit log."""
