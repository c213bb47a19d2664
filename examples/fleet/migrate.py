"""Makes the tables of the checkpointer and of the example's tool. Kraal makes its own."""

import os

import psycopg
from langgraph.checkpoint.postgres import PostgresSaver

with PostgresSaver.from_conn_string(os.environ["KRAAL_STATE"]) as checkpointer:
    checkpointer.setup()
with psycopg.connect(os.environ["KRAAL_STATE"]) as database:
    database.execute("CREATE TABLE IF NOT EXISTS outbox (recipient TEXT, body TEXT)")
