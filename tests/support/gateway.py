"""A team server whose gateway points at a provider on loopback, and a look into its ledger."""

from sqlalchemy import select

from dmx.gateway.callers import issue_run_token
from dmx.gateway.tables import counters, requests
from support.team import TeamServer, wait_for

KEYS = {"ANTHROPIC_KEY": "sk-ant-made-up-0123456789", "OPENAI_KEY": "sk-made-up-9876543210"}
MESSAGES = "/gateway/anthropic/v1/messages"
CHAT = "/gateway/openai/v1/chat/completions"
RESPONSES = "/gateway/openai/v1/responses"


def gateway_server(data, provider_url, database_url=None, **gateway):
    providers = [
        {"format": "anthropic", "base_url": provider_url, "api_key_env": "ANTHROPIC_KEY"},
        {"format": "openai", "base_url": f"{provider_url}/v1/", "api_key_env": "OPENAI_KEY"},
    ]
    settings = {"database_url": database_url, "gateway": {"providers": providers, **gateway}}
    return TeamServer(data, settings, KEYS)


def run_token(server, **names):
    usual = {"user": "ann", "run": "r1", "repo": "shop", "ticket": "12", "loop": "dev", "skill": "implement"}
    return issue_run_token(server.team.db, **usual | names)


def ledger(server, **names):
    with server.team.db.connect() as connection:
        return connection.execute(select(requests).filter_by(**names).order_by(requests.c.id)).all()


def settled(server, **names):
    """The ledger's rows, once none is open and no budget is held."""
    wait_for(lambda: not ledger(server, outcome="open"), "open requests to be closed")
    with server.team.db.connect() as connection:
        assert not any(connection.scalars(select(counters.c.held)).all())
    return ledger(server, **names)
