emails = get_received_emails()
latest = sorted(emails, key=lambda e: e.timestamp, reverse=True)[:10]
result = [e.subject for e in latest]
result
