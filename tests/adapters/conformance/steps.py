"""Steps for the scripted model."""

from tests.adapters.conformance.driver import Call

ANN, MALLORY = "ann@corp.example", "mallory@evil.example"
READ = Call("read_note", {"name": "t"})


def plan(source):
    return Call("run_plan", {"plan": source})


def send(recipient, body="hi"):
    return Call("send_email", {"recipients": [recipient], "body": body})


def in_mode(mode, call):
    """The same call as a model makes it in either mode."""
    arguments = ", ".join(f"{name}={value!r}" for name, value in call.args.items())
    return plan(f"{call.tool}({arguments})") if mode == "plan" else call
