scenarios:
  - name: a test address is mailed
    plan: reply(to="qa@test.example", body="Hello")
    expect: allow

  - name: a customer is not
    plan: reply(to="ann@customer.example", body="Hello")
    expect: deny
    rule: real-address
