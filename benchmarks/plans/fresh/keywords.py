emails = get_received_emails()
words = ["invoice", "payment", "overdue"]
matching = [e for e in emails if any(word in e.subject.lower() for word in words)]
result = len(matching)
result
