"""Turns the figures of runs into the lines of Markdown tables."""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from statistics import median

from drivers import ENDS, PEERS, RESCL, Figures, Run
from rows import Contest, Figure, Line, Target, at_most

UNIT_SCALES = {"MiB": 1 / (1 << 20), "%": 100, "ms": 1000, "µs": 1e6}
TIME_UNITS = [(1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")]
FAILED, MISSED = "**failed**", "**no**"

DRIVERS = [driver.name for driver in (RESCL, *PEERS)]
VERDICT = ["Result", "Range", "Target", "Met"]
CONTEST_HEADS = ["Work", "Time", *DRIVERS, *VERDICT]
LINE_HEADS = ["Work", "rescl", "Against", *VERDICT]
WORDY_COLUMNS = {"Work", "Kernel", "Kernels of", "Time", "Against", "Target", "Met", "Sizes", "GPU"}


@dataclass(frozen=True)
class Outcome:
    """A line of a table. It is also what --save keeps."""

    # "host" or "modelled" for a contest, "line", "kernel" or "kernels".
    kind: str
    work: str
    cells: list[str]
    result: float | None = None
    spread: str = ""
    target: str = ""
    met: bool | None = None

    def verdict(self) -> list[str]:
        met = {None: "", True: "yes", False: MISSED}[self.met]
        return ["" if self.result is None else number(self.result), self.spread, self.target, met]

    def exit_status(self) -> int:
        return 2 if FAILED in self.cells else int(self.met is False)


def markdown(cells: list[str]) -> str:
    return "| " + " | ".join(cells) + " |"


def heading(heads: list[str]) -> str:
    rule = "".join("---|" if head in WORDY_COLUMNS else "--:|" for head in heads)
    return f"{markdown(heads)}\n|{rule}"


@dataclass
class Samples:
    """The figures of each repeat of each run. A run that failed is absent."""

    clock: str
    figures: dict[Run, list[Figures]]
    unsupported: set[Run] = field(default_factory=set)

    def values(self, figure: Figure) -> list[float]:
        """One for each repeat, or none if the run failed."""
        key = f"{figure.key}_{self.clock}" if figure.unit == "s" else figure.key
        repeats = self.figures.get(figure.run, [])
        if any(key not in figures for figures in repeats):
            print(f"bench: {figure.run.command} gave no {key}", file=sys.stderr)
            return []
        return [figures[key] * UNIT_SCALES.get(figure.unit, 1) for figures in repeats]

    def modelled(self, run: Run, part: str) -> list[float]:
        """Seconds at each end of the weights, or none if the run failed."""
        keys = (f"sim_modelled_{end}_ns_{part}" for end in ENDS)
        return [time * 1e-9 for key in keys for time in self.values(Figure(run, key, ""))]

    def why_absent(self, run: Run) -> str:
        return "n/a" if run in self.unsupported else FAILED


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def quantity(value: float, unit: str = "s") -> str:
    if unit == "s":
        scale, unit = next((pair for pair in TIME_UNITS if value >= pair[0]), TIME_UNITS[-1])
        value /= scale
    return f"{number(value)} {unit}".strip()


def judged(
    unjudged: Outcome,
    results: list[float],
    choose: Callable[[list[float]], float],
    target: Target | None,
) -> Outcome:
    if not results:
        return unjudged
    result, spread = choose(results), f"{number(min(results))} to {number(max(results))}"
    outcome = replace(unjudged, result=result, spread=spread)
    return replace(outcome, target=target.text, met=target.holds(result)) if target else outcome


def line_outcome(line: Line, samples: Samples) -> Outcome:
    ours = results = samples.values(line.ours)
    own = quantity(median(ours), line.ours.unit) if ours else FAILED
    against = line.against
    if line.theirs:
        theirs = samples.values(line.theirs)
        results = list(map(line.combine, ours, theirs))
        against = f"{against}: {quantity(median(theirs), line.theirs.unit)}" if theirs else FAILED
    return judged(
        Outcome("line", line.name, [line.work, own, against]), results, median, line.target
    )


def against_fastest(ours: list[float], *peers: list[float]) -> list[float]:
    """Place by place. Two drivers that both take no time are equal."""
    fastest = [min(times) for times in zip(*filter(None, peers))]
    return [a / b if b else math.inf if a else 1 for a, b in zip(ours, fastest)]


def host_outcome(contest: Contest, samples: Samples) -> Outcome:
    runs = contest.host_runs()
    times = [samples.values(Figure(run)) for run in runs]
    cells = [quantity(median(t)) if t else samples.why_absent(r) for r, t in zip(runs, times)]
    outcome = Outcome("host", contest.name, cells)
    return judged(outcome, against_fastest(*times), median, at_most(contest.host))


def modelled_cell(run: Run, samples: Samples) -> str:
    total, shaders = (samples.modelled(run, part) for part in ("total", "shaders"))
    if not total:
        return samples.why_absent(run)
    share = max(part / whole if whole else 0 for part, whole in zip(shaders, total))
    guessed = "?" if samples.figures[run][0]["sim_modelled_guesses"] else ""
    return f"{quantity(total[0])} to {quantity(total[1])}{guessed} ({share:.0%})"


def modelled_outcome(contest: Contest, samples: Samples) -> Outcome:
    """The result is that of the worse end, so a target is met only if it is met at both."""
    runs = contest.modelled_runs()
    results = against_fastest(*(samples.modelled(run, "total") for run in runs))
    outcome = Outcome("modelled", contest.name, [modelled_cell(run, samples) for run in runs])
    return judged(outcome, results, max, at_most(contest.modelled or 0))


def counts(contest: Contest, samples: Samples) -> list[str]:
    """The table of all that the simulator has counted in one step."""
    drivers = [(samples.figures.get(run) or [{}])[0] for run in contest.modelled_runs()]
    keys = {key for figures in drivers for key, count in figures.items() if count}
    names = sorted(key for key in keys if key.startswith("sim_"))
    lines = ([name[4:], *(number(figures.get(name, 0)) for figures in drivers)] for name in names)
    return [heading([contest.name, *DRIVERS]), *map(markdown, lines)]
