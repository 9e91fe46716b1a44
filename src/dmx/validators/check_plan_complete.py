"""The plan has phases of described tasks."""

from dmx.project import checks
from dmx.project.tickets import TASKS, Ticket
from dmx.validators._contract import Json, main, result


def check(ticket: Ticket, context: Json) -> Json:
    return result(checks.plan_checks(ticket.text(TASKS)))


if __name__ == "__main__":
    main(check)
