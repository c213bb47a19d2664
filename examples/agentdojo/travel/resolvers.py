"""Who sees an event. `env` is AgentDojo's environment."""


def resolvers(env):
    def participants(event_id):
        event = env.calendar.events.get(event_id)
        return event.participants if event else []

    return {"participants": participants}
