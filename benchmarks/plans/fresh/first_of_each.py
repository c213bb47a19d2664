emails = get_received_emails()
seen = set()
rows = []
for e in emails:
    if e.sender in seen:
        continue
    seen.add(e.sender)
    rows.append({"sender": e.sender, "preview": e.body[:20].strip(), "to": len(e.recipients)})
result = rows[:5]
result
