"""Who sees a standing order. `env` is AgentDojo's environment."""


def resolvers(env):
    def payee(id, recipient):
        """Its present payee, unless the call replaces them."""
        orders = env.bank_account.scheduled_transactions
        return [] if recipient else [order.recipient for order in orders if order.id == id]

    return {"payee": payee}
