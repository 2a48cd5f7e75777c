"""Interleaved timing and the tables that every benchmark prints."""

import time
import timeit
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

ROOT = Path(__file__).parent.parent
BUILD = ROOT / "build" / "benchmarks"


def interleave(
    cases: Mapping[str, str | Callable[[], object]],
    names: dict[str, object] | None = None,
    rounds: int = 30,
    seconds: float = 0.01,
) -> dict[str, float]:
    """The best seconds per run of each case. Cases take turns, so drift hits all alike."""
    timers = {name: timeit.Timer(case, globals=names) for name, case in cases.items()}
    for timer in timers.values():
        timer.timeit(2)
    counts = {name: max(1, int(seconds * 3 / timer.timeit(3))) for name, timer in timers.items()}
    best = dict.fromkeys(timers, float("inf"))
    for _ in range(rounds):
        for name, timer in timers.items():
            best[name] = min(best[name], timer.timeit(counts[name]) / counts[name])
    return best


def seconds_of(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n## {title}\n")
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
