"""Keeps every test away from the machine's own logins, keys and git settings."""

import os
import re

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

_MACHINE = re.compile(
    r"TOKEN|SECRET|PASSWORD|API_KEY|^(GIT|GH|GITHUB|JIRA|ATLASSIAN|ANTHROPIC|OPENAI|GEMINI|COPILOT|CODEX|XDG)_"
    r"|^CLAUDE|^SSH_AUTH_SOCK$|^VIRTUAL_ENV$|^DMX_(?!TEST_)"
)


_STARTED_WITH = dict(os.environ)


@pytest.fixture
def pip_env():
    """The machine's own environment, in which pip knows its index."""
    return _STARTED_WITH


@pytest.fixture(autouse=True, scope="session")
def scratch_home(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    (home / ".gitconfig").write_text(
        "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n[gc]\nauto = 0\n"
    )
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if _MACHINE.search(name)]:
            patch.delenv(name)
        patch.setenv("HOME", str(home))
        patch.setenv("USERPROFILE", str(home))
        patch.setenv("GIT_CONFIG_NOSYSTEM", "1")
        yield home


@pytest.fixture(scope="session")
def shared_server(scratch_home):
    from support.agent import connect

    with connect(scratch_home) as connected:
        yield connected


@pytest.fixture
def agent(shared_server, tmp_path):
    """An agent in a fresh project. The server is shared, since starting one takes most of a second."""
    from support.agent import project

    return shared_server.at(project(tmp_path / "shop"))
