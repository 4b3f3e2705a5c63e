"""Runs the measures, saves each run's figures, and prints their medians."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from benchmarks import argocd, bounds, counts, crowds, figures, idle, measures
from benchmarks.results import Results
from reconciler.config import cache_dir
from reconciler.sandbox.tools import ensure_tools
from tests.support.loopback import isolated
from tests.support.programs import ensure_argocd

# Each measure's sides, and its usual number of apps.
MEASURES = {
    "argocd": (argocd.SIDES, 300),
    "counts": ({"ours": counts.counts}, 100),
    "fleet": ({"ours": measures.fleet}, 1000),
    "prune": ({"ours": crowds.prune}, 300),
    "tags": ({"ours": crowds.tags}, 100),
    "idle": ({"ours": idle.idle}, 300),
    "bounds": ({"ours": bounds.bounds}, 100_000),
    "scaling": ({"ours": measures.scaling}, 1000),
    "scaling-with-spare-cpu": ({"ours": measures.scaling_with_spare_cpu}, 1000),
    "distant-app": ({"ours": measures.distant_app}, 25),
    "big-app": ({"ours": measures.big_app}, 1000),
    "tools": ({"ours": measures.tools}, 1000),
    "large": ({"ours": measures.large}, 10_000),
    "preview": ({"ours": measures.preview}, 1000),
}
FEWEST_APPS = 10


def parse():
    parser = argparse.ArgumentParser(prog="make bench ARGS=", description=__doc__)
    sizes = ", ".join(f"{name} ({apps:,})" for name, (_, apps) in MEASURES.items())
    parser.add_argument("measures", nargs="*", help=f"default: all. With their usual numbers of apps: {sizes}")
    parser.add_argument("--runs", type=int, default=3, help="default: 3")
    parser.add_argument("--apps", type=int, help="instead of each measure's usual number")
    parser.add_argument("--side", choices=argocd.SIDES, help="of argocd: run this one, and keep the other's saved runs")
    parser.add_argument("--resume", action="store_true", help="keep the saved runs, and do only those that are missing")
    parser.add_argument("--results", type=Path, default=Path(__file__).parent / "results", help="the folder to save in")
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.measures) - MEASURES.keys():
        parser.error(f"there is no measure {', '.join(unknown)}")
    if options.runs < 1 or (options.apps is not None and options.apps < FEWEST_APPS):
        parser.error(f"a measure needs at least 1 run and {FEWEST_APPS} apps")
    if options.side and options.measures != ["argocd"]:
        parser.error("--side goes with the measure argocd alone")
    options.measures = options.measures or list(MEASURES)
    return options


def measure(name, options):
    sides, usual = MEASURES[name]
    apps = options.apps or usual
    results = Results(options.results / f"{name}-{apps}.json")
    # The sides take turns, so that a slow spell of the machine falls on both.
    for number in range(1, options.runs + 1):
        for side in [options.side] if options.side else sides:
            if not (options.resume and number <= len(results.runs(side))):
                results.save(side, number, run(sides[side], apps, f"{side}, run {number}"))
    runs = " and ".join(str(len(results.runs(side))) for side in sides)
    print(f"\n{name}: {apps:,} apps, {results.cores()} cores, medians of {runs} runs, saved in {results.path}\n")
    print(argocd.report(results, apps) if name == "argocd" else figures.table(results.runs("ours")), flush=True)


def run(side, apps, label):
    found = []
    with tempfile.TemporaryDirectory(prefix="bench-") as scratch:
        for figure in side(Path(scratch), apps):
            found.append(figure)
            print(f"{label}: {figures.row([figure])}", file=sys.stderr, flush=True)
    return found


def main():
    options = parse()
    if "argocd" in options.measures and not options.isolated:
        # Argo CD's controller listens on every address. Nothing can be fetched where there is only loopback.
        ensure_tools(cache_dir())
        ensure_argocd(cache_dir())
        argv = isolated([sys.executable, "-m", "benchmarks", *sys.argv[1:], "--isolated"])
        os.execvp(argv[0], argv)
    for name in options.measures:
        measure(name, options)


main()
