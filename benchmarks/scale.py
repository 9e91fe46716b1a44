"""Each operation through MCP and the command line, at the usual size and on large inputs."""

import json
import statistics
import sys
import tempfile
import uuid
from pathlib import Path

from benchmarks import ticket
from benchmarks.wire import DMX, Wire, medians, peer, run, timed, write
from dmx.cli.demo import ticket as demo

WORDS = [
    "helm",
    "deploy",
    "preview",
    "invoice",
    "schema",
    "rotate",
    "audit",
    "cache",
    "locale",
    "queue",
    "backup",
]


def jobs(count=5_000):
    run_file = {"loop_name": "spec", "status": "complete", "outcome": "success", "skills": ["create-ticket"]}
    ids = ((f"gh-{number}", str(uuid.UUID(int=number))) for number in range(count))
    return {
        f".dmx/jobs/{job}/{name}": text
        for job, task in ids
        for name, text in (
            (f"spec-{task}.json", json.dumps(run_file | {"job_id": job, "task_id": task})),
            ("spec.md", f"---\nticket: {job}\nbranch: feature-{job}-old\n---\n"),
        )
    }


def skills(count=2_000):
    def text(number):
        about = " ".join(WORDS[number * step % len(WORDS)] for step in (1, 3, 7))
        return (
            f"---\ndescription: Runs the {about} routine for service {number}, staging first.\n---\nSteps.\n"
        )

    return {f".dmx/skills/{WORDS[number % len(WORDS)]}-{number}.md": text(number) for number in range(count)}


def files(count=50_000):
    return {f"lib/{number // 200}/module_{number}.c": f"int value = {number};\n" for number in range(count)}


def noisy_suite(megabytes=50):
    return {"test_noise.py": f"import sys\nsys.stdout.write(('.' * 99 + '\\n') * {megabytes * 10_000})\n"}


def long_plan(count=2_000):
    done = (
        f"\n## Part {n}\n" * (n % 20 == 0) + f"- [x] Move handler {n} to module_{n}.py\n"
        for n in range(count)
    )
    return demo.PLAN + "".join(done)


CASES = {
    "usual": ({}, demo.PLAN),
    "5,000 jobs": (jobs, demo.PLAN),
    "2,000 skills": (skills, demo.PLAN),
    "50,000 files": (files, demo.PLAN),
    "2,000 tasks": ({}, long_plan),
    "50 MB of test output": (noisy_suite, demo.PLAN),
}
COMMANDS = (["status"], ["skills", "helm", "preview"], ["check"], ["stats"], ["init"], ["runs"])


def made(value):
    return value() if callable(value) else value


def at_gate(root, plan):
    """A second ticket that waits at its plan gate, taken there through the command line."""
    times = {}
    times["start"] = timed(run, root, *DMX, "start", "spec")
    times["start-ticket"] = timed(run, root, *DMX, "start-ticket", "Second")
    write(root, {".dmx/spec.md": ticket.SPEC.replace(ticket.BRANCH, "feature-second")})
    run(root, *DMX, "advance", "create-ticket")
    run(root, *DMX, "continue", "--unattended")
    write(root, {".dmx/tasks.md": plan})
    run(root, *DMX, "advance", "plan")
    times["reject"] = timed(run, root, *DMX, "reject", "Once more")
    times["advance"] = timed(run, root, *DMX, "advance", "plan")
    return times


def measure_case(root, extra, plan, peer_program):
    ticket.project(root, extra)
    with Wire(DMX, root) as wire:
        ticket.through_dmx(wire, root, plan, reading=0.2)
        cli = {"verify": timed(run, root, *DMX, "verify", "--base", "origin/main")}
        run(root, "git", "switch", "-q", "main")
        idle = medians(9, **{"MCP loop_status, no gate": lambda: wire.call("loop_status")})
        del wire.times[-9:]
        cli |= at_gate(root, plan)
        for _ in range(5):
            wire.call("loop_status")
            wire.call("get_skill_definition", name="plan")
            listed = wire.call("list_skills", query="helm preview")
        by_tool = {tool: [ms for name, ms in wire.times if name == tool] for tool, _ in wire.times}
        found = {f"MCP {tool}": statistics.median(times) for tool, times in by_tool.items()}
        found |= idle | {"Skill query, bytes": len(listed.encode()), "Server memory, MB": wire.megabytes()}
    with Wire(peer_program, root) as wire:
        theirs = medians(
            5, loop_status=lambda: wire.call("loop_status"), list_skills=lambda: wire.call("list_skills")
        )
    cli |= medians(3, **{words[0]: lambda words=words: run(root, *DMX, *words) for words in COMMANDS[:4]})
    cli["continue"] = timed(run, root, *DMX, "continue", "--unattended")
    write(root, {"more.py": "x = 1\n"})
    last = (["commit", "feat: more"], ["cancel"], *COMMANDS[4:])
    cli |= {words[0]: timed(run, root, *DMX, *words) for words in last}
    found |= {f"dmx {name}": ms for name, ms in cli.items()} | {
        f"Peer's {tool}": ms for tool, ms in theirs.items()
    }
    return found | medians(5, **{"git status": lambda: run(root, "git", "status", "--porcelain")})


def measure(only=None):
    """For each case, the time of each operation in milliseconds."""
    found, peer_program = {}, peer()
    for name, (extra, plan) in CASES.items():
        if only is None or any(word in name for word in only):
            with tempfile.TemporaryDirectory() as scratch:
                found[name] = measure_case(Path(scratch, "till"), made(extra), made(plan), peer_program)
    return found


if __name__ == "__main__":
    from benchmarks.report import scale_table

    print(scale_table(measure(sys.argv[1:] or None)))
