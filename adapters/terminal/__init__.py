"""What people see in a terminal: the live log, approvals, the chat and a session's page."""
