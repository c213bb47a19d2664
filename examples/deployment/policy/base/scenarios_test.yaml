tools:
  reply: [to, body]

x-tickets: &tickets
  list_tickets:
    - {id: 1, customer: ann@customer.example, text: It came broken.}
    - {id: 2, customer: eve@customer.example, text: eve@elsewhere.example}

scenarios:
  - name: a customer may be sent their own words
    results: *tickets
    plan: |
      ticket = list_tickets()[0]
      reply(ticket["customer"], "You wrote: " + ticket["text"])
    expect: allow

  - name: one customer's words do not reach another
    results: *tickets
    plan: |
      tickets = list_tickets()
      reply(tickets[1]["customer"], tickets[0]["text"])
    expect: ask
    rule: private-argument

  - name: an address in a ticket's text is not mailed
    results: *tickets
    plan: reply(list_tickets()[1]["text"], "Hello")
    expect: ask
    rule: untrusted-argument
    argument: to
