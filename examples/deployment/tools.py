"""The tools of a support agent, on a help desk that lives in memory."""

from pydantic import BaseModel


class Ticket(BaseModel):
    id: int
    customer: str
    text: str
    amount: float


TICKETS = [Ticket(id=1, customer="ann@customer.example", text="It came broken.", amount=12.5)]
OUTBOX: list[tuple[str, str]] = []
REFUNDS: list[tuple[int, float]] = []


def list_tickets() -> list[Ticket]:
    """List the open tickets."""
    return TICKETS


def reply(to: str, body: str) -> None:
    """Mail a customer."""
    OUTBOX.append((to, body))


def refund(ticket_id: int, amount: float) -> None:
    """Refund the order of a ticket, to the card that paid for it."""
    REFUNDS.append((ticket_id, amount))
