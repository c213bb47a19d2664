import json
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from kraal.adapters.cli import main
from kraal.guards import lease
from kraal.guards.lease import Lease, guarantee, renew
from kraal.runtime.errors import PolicyError, UsageError


def test_authority_ends_until_it_is_renewed_and_the_log_gives_the_bound(office, capsys):
    def session():
        return office.session(id="s", mode="plan", yaml="lease: {actions: 3}", approver=bool)

    outcome = session().run_plan("for _ in range(9):\n    edit()")
    assert "lease" in outcome.for_model and "kraal approvals renew s" in outcome.message
    assert session().run_plan("look()").status == "denied" and office.ran == ["edit"] * 3
    session().undo()
    assert office.ran[-1] == "revert"

    state = ["--state", str(office.state)]
    assert main(["approvals", "renew", "s", *state]) == 0
    assert session().run_plan("deploy(read_note())").status == "done"
    capsys.readouterr()
    assert main(["audit", "bound", "s", "--error-rate", "0.1", "--json", *state]) == 0
    bound = json.loads(capsys.readouterr().out)
    assert [term["steps"] for term in bound["terms"]] == [4, 2]
    assert (bound["product"], bound["union"]) == pytest.approx((0.9**6, 0.4))
    assert main(["approvals", "renew", "nobody", *state]) == 2


def test_time_runs_out_even_while_a_person_thinks(office, monkeypatch):
    now = [time.time()]
    monkeypatch.setattr(lease, "time", SimpleNamespace(time=lambda: now[0]))

    def slow(request):
        now[0] += 7200
        return True

    session = office.session(Lease(time="1h"), mode="plan", approver=slow)
    assert session.run_plan("deploy(read_note())").status == "denied"
    assert office.ran == ["read_note"]
    renew(session.ledger)
    now[0] += 3500
    assert session.run_plan("look()").status == "done"
    session.stop()
    with pytest.raises(UsageError, match="stopped for good"):
        renew(session.ledger)


def test_racing_calls_cannot_outlast_it(stored):
    sessions = [stored.session(Lease(actions=5), id="s") for _ in range(3)]
    with ThreadPoolExecutor(12) as pool:
        list(pool.map(lambda n: sessions[n % 3].call("build", {}), range(24)))
    assert len(stored.ran) == 5


def test_a_lease_must_end(office):
    with pytest.raises(PolicyError, match="give `actions`"):
        office.kraal(yaml="lease: {time: session}")


def test_the_worked_figures_of_the_bound():
    assert guarantee(1000, 1e-3)[1:] == pytest.approx((0.37, 0), abs=0.005)
    for steps, rate in ((1000, 1e-5), (10**6, 1e-8)):
        assert guarantee(steps, rate)[1:] == pytest.approx((0.99, 0.99), abs=1e-4)
    with pytest.raises(UsageError):
        guarantee(1, float("nan"))
