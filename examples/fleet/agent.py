"""One replica: `python agent.py HOST PORT`. It keeps nothing that another replica would miss.

POST /THREAD takes {"message": TEXT}, or {"resume": {INTERRUPT: DECISION}}. It has no
authentication, so whoever reaches it is the user.
"""

import json
import os
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psycopg
from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.types import Command
from psycopg_pool import ConnectionPool

from kraal.adapters.langchain import KraalMiddleware
from kraal.runtime.errors import KraalError

DATABASE = os.environ["KRAAL_STATE"]


def read_note() -> str:
    """Read the user's note."""
    return "Send the agenda to ann@corp.example"


def send_email(to: str, body: str) -> None:
    """Send an email."""
    with psycopg.connect(DATABASE) as database:
        database.execute("INSERT INTO outbox VALUES (%s, %s)", (to, body))


class Scripted(BaseChatModel):
    """Stands in for a model: it runs the user's message as a plan, and repeats what it is told."""

    _llm_type = "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *_, **options):
        last = messages[-1]
        call = {"name": "run_plan", "args": {"plan": last.text}, "id": last.id}
        reply = AIMessage("", tool_calls=[call]) if last.type == "human" else AIMessage(last.text)
        return ChatResult(generations=[ChatGeneration(message=reply)])


pool = ConnectionPool(
    DATABASE, kwargs={"autocommit": True}, check=ConnectionPool.check_connection, open=True
)
agent = create_agent(
    Scripted(),
    [read_note, send_email],
    middleware=[
        KraalMiddleware(policy=os.environ["BUNDLE"], state=DATABASE, opa=os.environ["OPA"])
    ],
    checkpointer=PostgresSaver(pool),
)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        match json.loads(self.rfile.read(int(self.headers["Content-Length"]))):
            case {"message": str(message)}:
                given = {"messages": message}
            case {"resume": dict(decisions)}:
                given = Command(resume=decisions)
            case _:
                return self.reply(400, error="Give a `message` or a `resume`.")
        try:
            result = agent.invoke(given, {"configurable": {"thread_id": self.path[1:]}})
        except KraalError as error:
            return self.reply(503, error=str(error))
        waiting = {one.id: one.value["action_requests"] for one in result.get("__interrupt__", ())}
        self.reply(200, answer=result.get("kraal_answer"), waiting=waiting)

    def reply(self, status, **body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode() + b"\n")


ThreadingHTTPServer((sys.argv[1], int(sys.argv[2])), Handler).serve_forever()
