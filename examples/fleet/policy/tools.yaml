tools:
  read_note: {effect: read}
  send_email: {effect: send, to: [to], untrusted_ok: [body]}
