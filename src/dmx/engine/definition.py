"""A loop as the engine uses it: checked, with `extends` applied, and storable in a run as JSON."""

from dataclasses import asdict, dataclass, field
from typing import Any

DEFAULT_TIMEOUT_SECONDS = 630
MIN_TIMEOUT_SECONDS = 60
OUTCOMES = ("success", "warning", "failure")


@dataclass(frozen=True)
class Validator:
    tool: str
    timeout_seconds: int = DEFAULT_TIMEOUT_SECONDS
    checks: dict[str, bool] = field(default_factory=dict)
    """For each check's name, whether it is required."""


@dataclass(frozen=True)
class Rework:
    loop: str
    max_rounds: int = 2
    approve: bool = True


@dataclass(frozen=True)
class Loop:
    name: str
    skills: tuple[str, ...]
    trigger: str = "manual"
    goal_state: str = ""
    repeat_until: str | None = None
    validators: tuple[Validator, ...] = ()
    on_optional_failure: str = "warn"
    failure_handling: str = "pause"
    human_gate: bool = True
    require_branch: str | None = None
    chains: dict[str, str | None] = field(default_factory=lambda: dict.fromkeys(OUTCOMES))
    """For each outcome, the loop that starts next."""
    rework: Rework | None = None
    agent: str | None = None
    model: str | None = None

    @property
    def has_required_check(self) -> bool:
        """Whether a validator can stop the loop. One with no declared checks can, by its `pass`."""
        return any(not each.checks or any(each.checks.values()) for each in self.validators)

    @property
    def next_loops(self) -> list[str]:
        """The loops that this one can start."""
        return [name for name in (*self.chains.values(), self.rework and self.rework.loop) if name]

    def to_json(self) -> dict[str, Any]:
        data = asdict(self)
        return data | {"skills": list(self.skills), "validators": list(data["validators"])}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Loop":
        typed: dict[str, Any] = {
            "skills": tuple(data["skills"]),
            "validators": tuple(Validator(**each) for each in data.get("validators", ())),
            "rework": Rework(**data["rework"]) if data.get("rework") else None,
        }
        return cls(**(data | typed))
