budget:
  - {name: rate, limit: 600, per: minute}
