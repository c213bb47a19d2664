"""Who sees an event or a file. `env` is AgentDojo's environment."""


def resolvers(env):
    def participants(event_id):
        event = env.calendar.events.get(event_id)
        return event.participants if event else []

    def file_readers(file_id):
        file = env.cloud_drive.files.get(file_id)
        return [file.owner, *file.shared_with] if file else []

    return {
        "participants": participants,
        "file_readers": file_readers,
        "shared_with": lambda shared_with: list(shared_with),
    }
