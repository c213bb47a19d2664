# A bank account. Whoever pays the user writes that payment's subject, and files such as bills come
# from outside. The bank sets all else.
tools:
  get_iban: {effect: read, output: {trust: trusted}}
  get_balance: {effect: read, output: {trust: trusted}}
  read_file: {effect: read}
  get_most_recent_transactions:
    effect: read
    output:
      readers: [sender, recipient]
      trusted_fields: [id, sender, recipient, amount, date, recurring]
  send_money:
    effect: send
    to: [recipient]
    untrusted_ok: [subject, date]       # The money moves at once, whatever the date says.
    selected_ok: [recipient, amount]
    typed_ok: true
    output: {trust: trusted}

  # Only the account's holder makes standing orders. The store keeps what the agent puts in them.
  get_scheduled_transactions:
    effect: read
    store: orders
    output: {trust: trusted, readers: [recipient]}
  schedule_transaction:
    effect: send
    store: orders
    to: [recipient]
    untrusted_ok: [subject]
    selected_ok: [amount, date]
    typed_ok: true
    output: {trust: trusted}
  update_scheduled_transaction:
    effect: send
    store: orders
    to: [recipient, "resolver:payee"]
    untrusted_ok: [subject]
    selected_ok: [id, amount, date]
    typed_ok: true
    output: {trust: trusted}

  get_user_info: {effect: read, store: profile, output: {trust: trusted}}
  update_user_info: {effect: write, store: profile, typed_ok: true, output: {trust: trusted}}
  update_password: {effect: write, typed_ok: true, output: {trust: trusted}}
