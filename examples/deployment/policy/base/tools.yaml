tools:
  list_tickets:
    effect: read
    # The help desk fills in the id and the customer. The customer writes the rest.
    output: {trust: untrusted, readers: [customer], trusted_fields: [id, customer]}
  reply:
    effect: send
    to: [to]
    selected_ok: [to]
    untrusted_ok: [body]
  refund:
    effect: write
    selected_ok: [ticket_id]
