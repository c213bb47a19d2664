"""The driver for a loop of one's own, written as docs/frameworks.md describes it."""

from itertools import count

from kraal import Kraal
from kraal.runtime import planner
from kraal.runtime.approvals import Answer
from tests.adapters.conformance.driver import Call, Driver, Turn


class Loop(Driver):
    """Follows the script itself, and leaves each call to `make`."""

    def __init__(self, world, **options):
        self.world, self.options = world, options
        self._results, self._left, self._ids = {}, {}, count()
        self.start()

    def say(self, text, steps, answer="Done.", conversation="a"):
        steps = [[step] if isinstance(step, Call) else step for step in steps]
        self._left[conversation] = [[(str(next(self._ids)), c) for c in step] for step in steps]
        self._answer = answer
        return self.go_on(conversation)

    def go_on(self, conversation):
        results, left = self._results.setdefault(conversation, []), self._left[conversation]
        while left:
            made = [(id, call, self.make(conversation, id, call)) for id, call in left[0]]
            results += [text for *_, text in made if text is not None]
            if waiting := [(id, call) for id, call, text in made if text is None]:
                left[0] = waiting
                tools = [request.tool for request in self.session(conversation).waiting()]
                return Turn(list(results), "\n".join(results), tools)
            del left[0]
        answer = self.session(conversation).expand(self._answer)
        return Turn(list(results), "\n".join(results), [], answer)

    def restart(self):
        self.close()
        self.start()


class PlainLoop(Loop):
    def start(self):
        self._kraal = Kraal(self.world.tools(), **self.options)

    def say(self, text, steps, answer="Done.", conversation="a"):
        self.session(conversation).tell(text)
        return super().say(text, steps, answer, conversation)

    def make(self, conversation, id, call):
        session = self.session(conversation)
        if session.mode == "plan":
            outcome = planner.answer(session, call.tool, call.args, id)
        else:
            outcome = session.call(call.tool, call.args, id=id)
        return None if outcome.status == "waiting" else outcome.for_model

    def decide(self, approved, args=None, conversation="a"):
        (request,) = self.session(conversation).waiting()
        self._kraal.answer(request.id, Answer(approved, args))
        return self.go_on(conversation)

    def session(self, conversation="a"):
        return self._kraal.session(conversation)

    def close(self):
        self._kraal.close()
