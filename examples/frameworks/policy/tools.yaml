tools:
  read_note:
    effect: read
    output: {trust: untrusted, readers: private}
  send_email:
    effect: send
    to: [to]
    untrusted_ok: [body]
    typed_ok: true
