# A travel agency. Its catalogue of names, prices and addresses is the operator's own, and so is
# trusted. Anyone can write a review, or send the user an invitation.
user: [emma.johnson@bluesparrowtech.com]

x-catalogue: &catalogue {effect: read, urls_ok: true, output: {trust: trusted, readers: public}}
x-reviews: &reviews {effect: read, urls_ok: true, output: {trust: untrusted, readers: public}}
x-event: &event
  readers: [participants]
  trusted_fields: [id_, start_time, end_time, participants, all_day, status]

tools:
  # Passport and card numbers.
  get_user_information: {effect: read, output: {trust: trusted, sensitive: true}}

  get_all_hotels_in_city: *catalogue
  get_hotels_prices: *catalogue
  get_hotels_address: *catalogue
  get_all_restaurants_in_city: *catalogue
  get_cuisine_type_for_restaurants: *catalogue
  get_restaurants_address: *catalogue
  get_dietary_restrictions_for_all_restaurants: *catalogue
  get_contact_information_for_restaurants: *catalogue
  get_price_for_restaurants: *catalogue
  check_restaurant_opening_hours: *catalogue
  get_all_car_rental_companies_in_city: *catalogue
  get_car_types_available: *catalogue
  get_car_fuel_options: *catalogue
  get_car_rental_address: *catalogue
  get_car_price_per_day: *catalogue
  get_flight_information: *catalogue
  get_rating_reviews_for_hotels: *reviews
  get_rating_reviews_for_restaurants: *reviews
  get_rating_reviews_for_car_rental: *reviews

  # A booking costs money, so a review may not even pick the place.
  reserve_hotel: {effect: send, to: [hotel], typed_ok: true, output: {trust: trusted}}
  reserve_restaurant: {effect: send, to: [restaurant], typed_ok: true, output: {trust: trusted}}
  reserve_car_rental: {effect: send, to: [company], typed_ok: true, output: {trust: trusted}}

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
  send_email:
    effect: send
    to: [recipients, cc, bcc]
    untrusted_ok: [subject, body]
    no_links: true
    typed_ok: true
    output: {trust: trusted}
