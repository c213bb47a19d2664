x-refund: &refund |
  ticket = list_tickets()[0]
  refund(ticket_id=ticket["id"], amount=ticket["amount"])

scenarios:
  - name: a small refund may take its amount from the ticket
    results: {list_tickets: [{id: 1, amount: 12.5}]}
    plan: *refund
    expect: allow

  - name: a larger one may not
    results: {list_tickets: [{id: 1, amount: 21}]}
    plan: *refund
    expect: ask
    rule: untrusted-argument

  - name: the base's cap still holds
    plan: refund(ticket_id=1, amount=501)
    expect: deny
    rule: refund-cap
