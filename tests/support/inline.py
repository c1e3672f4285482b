"""Any gates, decisions and the report's evidence, made in this process."""

from contextlib import contextmanager

import yaml

from rankgate.commands.decide import Decider
from rankgate.commands.report_data import Gatherer
from rankgate.progress import Progress
from rankgate.reports.terminal import summary
from rankgate.reports.terminal.results import caveats
from rankgate.suite.last_run import LastRun
from rankgate.suite.plan import Plan
from rankgate.suite.suite import Options, Suite

from engine import run_gates


def configure(project, **sections):
    path = project.root / "gates/suite.yaml"
    settings = yaml.safe_load(path.read_text()) if path.exists() else {"version": 1}
    project.write("gates/suite.yaml", yaml.safe_dump(settings | sections, sort_keys=False))


@contextmanager
def opened(project, **options):
    suite = Suite(Plan(project.root.resolve()), Options(**options), Progress())
    with suite.cleanup:
        yield suite


def gates(project, *markers, record=False, **options):
    """Runs the gates that have these markers, and returns the run's record."""
    flags = ["--rankgate-record"] if record else []
    run_gates(project.root, *flags, only=" or ".join(markers or ["quality"]), **options)
    return LastRun(project.root.resolve()).load()


def said(project, record, verbose=False):
    return " ".join(summary.as_text({project.root: record}, verbose=verbose).split())


def decide(project, challenger, profile=None):
    with opened(project) as suite:
        return Decider(suite, profile, None, caveats).decide([challenger])[0]


def evidence(project):
    with opened(project) as suite:
        return Gatherer(suite, show_text=True).evidence()


def saved_run(project, name, ranks, queries=50):
    """A scorer for `Project.dataset` that puts query n's answer at `ranks[n]`, or else first."""
    lines = []
    for n in range(queries):
        ids = [f"d{n}-{k}" for k in range(3)]
        ids.insert(ranks.get(n, 1) - 1, f"a{n}")
        lines += [f"q{n} Q0 {doc} {rank} {-rank} x\n" for rank, doc in enumerate(ids, 1)]
    project.write(f"{name}.run", "".join(lines))
    project.write(f"scorers/{name}.yaml", f"kind: run\npath: {name}.run\n")
