"""A 200-case study with 10 broken cases: its outcome, its use of resources over time, and its overhead.

It also times a reviewer's clicks in a small study and a large one.

Run `python -m benchmarks.study`. The scans are simulated.
"""

import argparse
import csv
import os
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import papermill
import psutil

import parenchyma as pa
from parenchyma.batch.jobs import case_notebook
from parenchyma.batch.kernel_pool import stop_kernels
from parenchyma.io.study.case import Case
from parenchyma.io.study.record import read_record, write_record
from parenchyma.widgets.reviewer import Review


def write_sheet(folder: Path, cases: int) -> Path:
    """The demo's six scans over and over. In every twentieth row the scan is missing or cut short."""
    with pa.batch.write_demo_study(folder).open(encoding="utf-8") as file:
        demo = list(csv.DictReader(file))
    (folder / "cut.nii.gz").write_bytes((folder / demo[0]["gas"]).read_bytes()[:5000])
    rows = [demo[n % len(demo)] | {"case": f"{n:03}"} for n in range(cases)]
    for n in range(19, cases, 20):
        rows[n] |= demo[0] | {"case": f"{n:03}", "gas": "cut.nii.gz" if n % 40 == 19 else "missing.nii.gz"}
    with (folder / f"{cases}.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, demo[0])
        writer.writeheader()
        writer.writerows(rows)
    return Path(file.name)


def resources() -> tuple[float, int, int]:
    """Memory in MB, open files and threads of this process and its kernels."""
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return (
        sum(process.memory_info().rss for process in processes) / 1e6,
        sum(process.num_handles() if psutil.WINDOWS else process.num_fds() for process in processes),
        sum(process.num_threads() for process in processes),
    )


def long_run(sheet: Path, out: Path, jobs: int) -> None:
    samples, done = [], threading.Event()

    def watch() -> None:
        while not done.wait(0.5):
            try:
                samples.append(resources())
            except psutil.NoSuchProcess:
                continue

    threading.Thread(target=watch).start()
    start = time.perf_counter()
    try:
        study = pa.batch.run_study(sheet, out, jobs=jobs, progress=False)
    finally:
        done.set()
    print(f"{study} in {time.perf_counter() - start:.0f} s with {jobs} jobs")
    print("quarter of the run   peak MB   open files   threads")
    for quarter in range(4):
        part = samples[len(samples) * quarter // 4 : len(samples) * (quarter + 1) // 4]
        print("{:18} {:9.0f} {:12} {:9}".format(quarter + 1, *map(max, zip(*part, strict=True))))
    start = time.perf_counter()
    redone = pa.batch.run_study(sheet, out, jobs=jobs, progress=False).ran
    print(f"A rerun redoes {len(redone)} cases in {time.perf_counter() - start:.1f} s")


def in_this_process(case: Case) -> None:
    pa.write_result(pa.io.read_case(case).analyze(), str(case.out))


def on_a_new_kernel(case: Case) -> None:
    parameters = dict(case.changes_from(Case()))
    papermill.execute_notebook(case_notebook(case.organ), f"{case.out}.ipynb", parameters, progress_bar=False)


def overhead(sheet: Path, out: Path) -> None:
    cases = [row.case for row in pa.io.read_sheet(sheet)]

    def seconds_a_case(run: Callable[[Case], object], name: str) -> float:
        start = time.perf_counter()
        for case in cases:
            run(case.replace(out=str(out / f"{name}-{case.name}")))
        return (time.perf_counter() - start) / len(cases)

    out.mkdir()
    # The first pass of each is a warm-up: a long study pays for that once.
    work = [seconds_a_case(in_this_process, name) for name in ("warm-up", "work")][-1]
    kept = [seconds_a_case(pa.batch.run_case, name) for name in ("warm-up", "kept")][-1]
    stop_kernels()
    plain = seconds_a_case(on_a_new_kernel, "plain")
    print(f"A case takes {work:.2f} s by itself and {kept:.2f} s in a batch: {kept - work:.2f} s more")
    print(f"A new kernel for each case takes {plain:.2f} s: the batch is {plain / kept:.1f} times as fast")


def seconds(click: Callable[[Review], object], review: Review) -> tuple[float, float]:
    """On the clock, and of CPU."""
    clock, cpu = time.perf_counter(), time.process_time()
    click(review)
    return time.perf_counter() - clock, time.process_time() - cpu


def clicks(folder: Path, sizes: tuple[int, ...] = (10, 5000)) -> None:
    """Links to one real result stand in for a finished study. The sizes take turns, to share any noise."""
    lung = pa.phantoms.simulate_gas(0)
    pa.io.write_volume(lung.gas, folder / "gas.nii.gz")
    pa.io.write_volume(lung.mask, folder / "mask.nii.gz")
    (folder / "one.csv").write_text("case,gas,mask\nc,gas.nii.gz,mask.nii.gz\n", encoding="utf-8")
    record = read_record(pa.batch.run_study(folder / "one.csv", folder / "one", progress=False).out)
    case = record.cases["c"]
    reviews = {}
    for size in sizes:
        record.folder, record.cases = str(folder / str(size)), {f"c{n}": case for n in range(size)}
        for name in record.cases:
            (folder / str(size) / name).mkdir(parents=True)
            os.link(folder / "one/c/result.json", folder / str(size) / name / "result.json")
        write_record(record)
        start = time.process_time()
        reviews[size] = pa.widgets.review(record.folder)
        print(f"Opening {size} cases: {time.process_time() - start:.2f} s of CPU")
    for label, click in (("Next", Review.step), ("Accept", Review.accept)):
        turns = [[seconds(click, review) for review in reviews.values()] for _ in range(7)]
        for size, (waited, cpu) in zip(sizes, np.median(turns, axis=0), strict=True):
            print(f"{label} in {size} cases: {waited:.2f} s, with {cpu:.2f} s of CPU")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=200)
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        long_run(write_sheet(scratch / "scans", options.cases), scratch / "long", options.jobs)
        overhead(write_sheet(scratch / "scans", 6), scratch / "short")
        clicks(scratch)
