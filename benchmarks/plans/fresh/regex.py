import re
emails = get_received_emails()
total = 0
for e in emails:
    match = re.search(r"(\d+)@", e.sender)
    if match:
        total += int(match.group(1))
result = total
result
