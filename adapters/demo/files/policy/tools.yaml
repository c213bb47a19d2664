tools:
  read_inbox:
    effect: read
    output: {trust: untrusted, readers: private}
  find_contact:
    effect: read
    output: {trust: trusted, readers: private}
  send_email:
    effect: send
    to: [to]
    untrusted_ok: [subject, body]
