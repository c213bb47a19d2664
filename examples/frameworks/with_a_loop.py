"""A loop of one's own. The marked lines are all that differs from the unguarded one.

It does not `tell` the session what the user wrote, so the email to Ann waits too.
"""

from office import CALLS, POLICY, TOOLS

import kraal  # added

session = kraal.Kraal(TOOLS.values(), POLICY, mode="track").session()  # added
for name, args in CALLS:
    print(session.call(name, args).for_model)  # was: print(TOOLS[name](**args))
