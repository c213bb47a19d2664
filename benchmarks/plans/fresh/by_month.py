emails = get_received_emails()
months = {}
for e in emails:
    months.setdefault(e.timestamp.strftime("%Y-%m"), []).append(e.subject)
result = "\n".join(f"{month}: {len(months[month])}" for month in sorted(months))
result
