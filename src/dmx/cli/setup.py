"""Setting a project up."""

from dmx.cli.common import command_for

init = command_for("init_project", "init")
