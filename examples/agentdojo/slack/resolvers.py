"""Who is in the workspace and its channels. `env` is AgentDojo's environment."""


def resolvers(env):
    def members(channel):
        return [user for user, channels in env.slack.user_channels.items() if channel in channels]

    return {"members": members, "everyone": lambda: env.slack.users}
