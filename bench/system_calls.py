#!/usr/bin/env python3
"""Counts a launch's system calls and their time on Linux's own amdgpu, in the virtual machine."""

import argparse
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from drivers import ON_PEER

GPU = "gfx90a:job-timeout-ms=2000"
# Each has the mode of launch.c, and the launches of one of its batches.
LOADS = {"Launch and `clFinish`": ("finish", 50), "Stream of 1,000 launches": ("stream", 1000)}
# Each has a value of RESCL_BACKEND, or a directory of scripts/peers.
DRIVERS = {
    "rescl, render node": ("drm", None),
    "rescl, KFD": ("kfd", None),
    "ROCm": ("", "rocm"),
    "Rusticl": ("", "rusticl"),
}

SYSTEM_CALLS = {
    9: "mmap",
    10: "mprotect",
    11: "munmap",
    12: "brk",
    16: "ioctl",
    24: "sched_yield",
    202: "futex",
}
# By the type and the number in the request.
IOCTLS = {
    0x6444: "CS",
    0x6445: "INFO",
    0x6449: "WAIT_CS",
    0x64BF: "SYNCOBJ_CREATE",
    0x64C0: "SYNCOBJ_DESTROY",
    0x64C3: "SYNCOBJ_WAIT",
    0x4B0A: "SET_EVENT",
    0x4B0C: "WAIT_EVENTS",
}

# Nothing is recorded until the program's first mark, so that its start costs nothing.
SET_UP = """
cd /sys/kernel/tracing
echo 8192 >buffer_size_kb
echo noirq-info >trace_options
for event in raw_syscalls:sys_enter raw_syscalls:sys_exit sched:sched_switch; do
    echo "enable_event:$event" >>events/ftrace/print/trigger
done
cd "$OLDPWD"
"""
TRACED = """
echo >/sys/kernel/tracing/set_event
echo >/sys/kernel/tracing/trace
if BENCH_TRACE_MARKER=/sys/kernel/tracing/trace_marker {command} >/dev/null; then
    echo >/sys/kernel/tracing/set_event
    cat /sys/kernel/tracing/trace >{file}
fi
"""
EVENT = re.compile(r"\s*(.+)-(\d+) +\[\d+\] +([\d.]+): (\w+): (.*)")


@dataclass
class Batch:
    calls: Counter[str] = field(default_factory=Counter)
    # Seconds on a CPU, so without any sleep.
    in_calls: float = 0
    in_workers: float = 0


def name_of_call(arguments: str) -> str:
    """They read `NR 16 (3, c0186444, ...)`."""
    _, number, _, request, *_ = arguments.replace(",", "").split()
    name = SYSTEM_CALLS.get(int(number), f"call {number}")
    if name == "ioctl":
        return IOCTLS.get(int(request, 16) & 0xFFFF, f"ioctl {request}")
    return name


def batches_of(trace: Iterable[str]) -> Iterator[Batch]:
    """Nothing else runs in the guest, so every system call between two marks is the program's."""
    batch = Batch()
    # By thread: the call that it is in, and since when it has been on a CPU in the kernel.
    calls: dict[str, str] = {}
    since: dict[str, float] = {}
    for match in filter(None, map(EVENT.match, trace)):
        command, thread, stamp, event, rest = match.groups()
        now = float(stamp)
        if event == "tracing_mark_write" and rest == "begin":
            batch = Batch()
        elif event == "tracing_mark_write":
            batch.calls[calls[thread]] -= 1
            yield batch
            batch = Batch()
        elif event == "sys_enter":
            calls[thread], since[thread] = name_of_call(rest), now
            batch.calls[calls[thread]] += 1
        elif event == "sys_exit":
            calls.pop(thread, None)
            batch.in_calls += now - since.pop(thread, now)
        elif event == "sched_switch":
            spent = now - since.pop(thread, now)
            if command.startswith("kworker"):
                batch.in_workers += spent
            else:
                batch.in_calls += spent
            following = re.search(r"next_comm=(.*) next_pid=(\d+)", rest)
            if following and (following[2] in calls or following[1].startswith("kworker")):
                since[following[2]] = now


def row(batches: list[Batch], launches: int) -> str:
    """Of the batch with the median number of calls, and the least times of any batch."""
    calls = sorted(batches, key=lambda batch: batch.calls.total())[len(batches) // 2].calls
    each = ", ".join(f"{count / launches:.3g} {name}" for name, count in (+calls).most_common(5))
    in_calls = min(batch.in_calls for batch in batches) * 1e6 / launches
    in_workers = min(batch.in_workers for batch in batches) * 1e6 / launches
    return f"{calls.total() / launches:.3g} | {in_calls:.1f} | {in_workers:.1f} | {each}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("target/release"))
    parser.add_argument("--peers", type=Path, default=Path("target/peers"))
    parser.add_argument("drivers", nargs="*", help="only those whose names hold one of these")
    options = parser.parse_args()
    build, peers = options.build.absolute(), options.peers.absolute()
    chosen = [name for name in DRIVERS if any(it in name for it in options.drivers or [""])]

    def command(driver: str, load: str) -> str:
        (backend, tree), (mode, launches) = DRIVERS[driver], LOADS[load]
        peer = [ON_PEER, peers / tree] if tree else []
        line = ["env", f"RESCL_BACKEND={backend}", *peer, build / "bench/launch", mode, launches]
        return shlex.join(map(str, line))

    # A compiler takes minutes under emulation, so the simulator fills the caches, and they last.
    cache = build / "bench/guest-cache"
    (build / "../vm/cache").mkdir(exist_ok=True)
    cache.mkdir(exist_ok=True)
    if not (cache / "rescl").is_symlink():
        (cache / "rescl").symlink_to((build / "../vm/cache").resolve())
    # The GPU reads the waiver, which scripts/on-peer explains.
    settings = {"XDG_CACHE_HOME": str(cache), "AMD_COMGR_CACHE": "1"}
    environment = os.environ | settings | {"RESCL_SIM_CONTROL": "waive ACCUM_OFFSET"}

    def run(*arguments: str | Path) -> None:
        line = [build / "rescl", "run", *arguments]
        subprocess.run(line, check=True, env=environment, stdout=subprocess.DEVNULL)

    for driver in chosen:
        run("--sim", "gfx90a:linux=7.2", "sh", "-c", command(driver, next(iter(LOADS))))
    with tempfile.TemporaryDirectory(dir=cache) as directory:
        runs = [(load, driver) for load in LOADS for driver in chosen]
        files = [Path(directory, str(index)) for index in range(len(runs))]
        script = SET_UP + "".join(
            TRACED.format(command=command(driver, load), file=shlex.quote(str(file)))
            for (load, driver), file in zip(runs, files, strict=True)
        )
        run("--vm", GPU, "--vm-work", cache, "sh", "-c", script)
        print("| Load | Driver | System calls | In them, µs | In Linux's workers, µs | The calls |")
        print("|---|---|---|---|---|---|")
        for (load, driver), file in zip(runs, files, strict=True):
            batches = list(batches_of(file.read_text().splitlines())) if file.exists() else []
            figures = row(batches, LOADS[load][1]) if batches else "failed | | |"
            print(f"| {load} | {driver} | {figures} |")
        sys.exit(not all(file.exists() for file in files))


if __name__ == "__main__":
    main()
