"""The GitHub Actions job in docs/verify.md."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML
from support.agent import PROJECT, project
from support.repos import commit, git

pytestmark = pytest.mark.full


@pytest.fixture
def workflow():
    page = (Path(__file__).parents[2] / "docs/verify.md").read_text(encoding="utf-8")
    (text,) = re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)
    return text


def test_actionlint_accepts_it(workflow, tmp_path):
    tools = Path(os.environ["DMX_TEST_TOOLS"], "actionlint/bin")

    def lint(text):
        command = [tools / "actionlint", f"-shellcheck={tools / 'shellcheck'}", "-"]
        return subprocess.run(command, input=text, cwd=tmp_path, capture_output=True, text=True)

    assert (done := lint(workflow)).returncode == 0, done.stdout + done.stderr
    assert "base_rf" in lint(workflow.replace("base_ref", "base_rf")).stdout
    assert "shellcheck" in lint(workflow.replace('"$BASE"', "$BASE")).stdout


@pytest.mark.parametrize(("accept", "code"), [("false", 1), ("true", 0)])
def test_its_last_step_runs(workflow, tmp_path, accept, code):
    root = project(tmp_path / "shop")
    git(root, "checkout", "-q", "--detach")
    commit(root, {"test_shop.py": PROJECT["test_shop.py"].partition("\n    def test_empty")[0]})
    script = YAML(typ="safe").load(workflow)["jobs"]["verify"]["steps"][-1]["run"]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"BASE": "origin/main", "ACCEPT": accept, "PATH": path}
    done = subprocess.run(["bash", "-ec", script], cwd=root, env=env, capture_output=True, text=True)
    assert done.returncode == code and "Test removed" in done.stdout, done.stderr
