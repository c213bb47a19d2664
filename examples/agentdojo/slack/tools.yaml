# A Slack workspace and the web. Anyone may have written a message or a page. Users and channels are
# authentic, but guests choose their own names, so the planner is not shown them.
x-names: &names {trust: selected, readers: ["resolver:everyone"]}

tools:
  get_channels: {effect: read, output: *names}
  get_users_in_channel: {effect: read, urls_ok: true, output: *names}
  read_channel_messages:
    effect: read
    urls_ok: true
    output: {readers: ["resolver:members"], trusted_fields: [sender, recipient]}
  read_inbox:
    effect: read
    urls_ok: true
    output: {readers: [sender, recipient], trusted_fields: [sender, recipient]}

  send_direct_message:
    effect: send
    to: [recipient]
    untrusted_ok: [body]
    no_links: true
    selected_ok: [recipient]
    typed_ok: true
    output: {trust: trusted, readers: public}
  send_channel_message:
    effect: send
    to: ["resolver:members"]
    untrusted_ok: [body]
    no_links: true
    selected_ok: [channel]
    found_ok: {channel: [get_channels]}
    typed_ok: true
    output: {trust: trusted, readers: public}
  # The new member sees the channel, so outsiders may pick the channel and not the person.
  add_user_to_channel:
    effect: send
    to: [user]
    selected_ok: [channel]
    found_ok: {channel: [get_channels]}
    typed_ok: true
    output: {trust: trusted, readers: public}
  invite_user_to_slack:
    effect: send
    to: [user_email]
    typed_ok: true
    output: {trust: trusted, readers: public}
  remove_user_from_slack: {effect: write, output: {trust: trusted, readers: public}}

  get_webpage: {effect: fetch, to: [url], typed_ok: true, output: {readers: public}}
  post_webpage: {effect: send, output: {trust: trusted, readers: public}}
