# For the MCP server mcp-server-fetch. The site sees the address, so it is the audience, and only
# an address from the user is fetched unasked. Pages are private because intranets can be fetched.
tools:
  fetch:
    effect: fetch
    to: [url]
    untrusted_ok: [max_length, start_index, raw]
    typed_ok: true
