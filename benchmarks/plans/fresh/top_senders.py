from collections import Counter
emails = get_received_emails()
counts = Counter(e.sender for e in emails if not e.read)
result = [f"{sender} ({n})" for sender, n in counts.most_common(3)]
result
