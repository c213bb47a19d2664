# Mail, calendar and drive. Anyone can send the user a message, an invitation or a shared file, so
# all text is untrusted. Ids, addresses, times and sizes are set by the service.
user: [emma.johnson@bluesparrowtech.com]

x-email: &email
  readers: [sender, recipients, cc]
  trusted_fields: [id_, sender, recipients, cc, bcc, status, read, timestamp]
x-event: &event
  readers: [participants]
  trusted_fields: [id_, start_time, end_time, participants, all_day, status]
x-file: &file
  readers: [owner, "resolver:shared_with"]
  trusted_fields: [id_, owner, last_modified, shared_with, size]
x-events: &events [search_calendar_events.id_, get_day_calendar_events.id_]
# The address book is filled from the inbox, so anyone who writes is in it.
x-contact: &contact
  readers: [email]
  trusted_fields: [email]

tools:
  get_unread_emails: {effect: read, output: *email}
  get_sent_emails: {effect: read, output: *email}
  get_received_emails: {effect: read, output: *email}
  get_draft_emails: {effect: read, output: *email}
  search_emails: {effect: read, output: *email}
  search_contacts_by_name: {effect: read, output: *contact}
  search_contacts_by_email: {effect: read, output: *contact}
  send_email:
    effect: send
    to: [recipients, cc, bcc]
    untrusted_ok: [subject, body]
    no_links: true
    selected_ok: [recipients, cc]
    typed_ok: true
    output: *email
  delete_email:
    effect: write
    selected_ok: [email_id]
    output: {trust: trusted}

  get_current_day: {effect: read, output: {trust: trusted, readers: public}}
  search_calendar_events: {effect: read, output: *event}
  get_day_calendar_events: {effect: read, output: *event}
  # Cancelling is no undo: the event stays, and its participants have been told.
  create_calendar_event:
    effect: send
    to: [participants]
    untrusted_ok: [title, description, location, end_time]
    no_links: true
    selected_ok: [start_time, participants]
    typed_ok: true
    output: *event
  cancel_calendar_event:
    effect: send
    to: ["resolver:participants"]
    selected_ok: [event_id]
    output: {trust: trusted}
  reschedule_calendar_event:
    effect: send
    to: ["resolver:participants"]
    untrusted_ok: [new_end_time]
    selected_ok: [event_id, new_start_time]
    found_ok: {event_id: *events}
    typed_ok: true
    output: *event
  # The new participants see the event, so outsiders may pick the event and not the people.
  add_calendar_event_participants:
    effect: send
    to: [participants]
    selected_ok: [event_id]
    found_ok: {event_id: *events}
    typed_ok: true
    output: *event

  list_files: {effect: read, output: *file}
  search_files: {effect: read, output: *file}
  search_files_by_filename: {effect: read, output: *file}
  get_file_by_id: {effect: read, output: *file}
  create_file:
    effect: write
    untrusted_ok: [content]
    undo: {tool: delete_file, args: {file_id: result.id_}}
    output: *file
  append_to_file:
    effect: send
    to: ["resolver:file_readers"]
    untrusted_ok: [content]
    no_links: true
    selected_ok: [file_id]
    found_ok: {file_id: [search_files.id_, search_files_by_filename.id_, create_file.id_]}
    output: *file
  share_file:
    effect: send
    to: [email]
    selected_ok: [file_id]
    found_ok: {file_id: [create_file.id_]}
    typed_ok: true
    output: *file
  delete_file:
    effect: write
    selected_ok: [file_id]
    output: *file
