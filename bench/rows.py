"""What is measured, against what, and the target of each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from drivers import ENDS, OCLGRIND, PEERS, POCL, RESCL, ROCM_OFFLINE, RUSTICL, Driver, Run


@dataclass(frozen=True)
class Figure:
    """One figure of one run. A time has a wall and a CPU variant, of which the user picks one."""

    run: Run
    key: str = "time"
    unit: str = "s"


@dataclass(frozen=True)
class Target:
    text: str
    holds: Callable[[float], bool]


def at_most(limit: float) -> Target:
    return Target(f"at most {limit:g}" if limit else "0", lambda value: value <= limit)


def at_least(limit: float) -> Target:
    return Target(f"at least {limit:g}", lambda value: value >= limit)


def under(limit: float) -> Target:
    return Target(f"under {limit:g}", lambda value: value < limit)


def ratio(ours: float, theirs: float) -> float:
    return ours / theirs


def speed_up(ours: float, theirs: float) -> float:
    return theirs / ours


def excess(ours: float, theirs: float) -> float:
    return max(ours - theirs, 0)


@dataclass(frozen=True)
class Line:
    """A line of the table. Its result is `ours` alone, or `ours` combined with `theirs`."""

    work: str
    ours: Figure
    against: str = ""
    theirs: Figure | None = None
    target: Target | None = None
    combine: Callable[[float, float], float] = ratio

    @property
    def name(self) -> str:
        return f"{self.work}; {self.against}"


@dataclass(frozen=True)
class Contest:
    """One program on rescl and on each peer, in host time and in modelled GPU time.

    The targets are for rescl's time divided by that of the faster peer.
    """

    work: str
    command: str
    host: float = 0.5
    # None if the work gives the GPU nothing to do.
    modelled: float | None = 1
    gpus: int = 1
    # Tells apart the contests of one kind of work.
    size: str = ""

    @property
    def name(self) -> str:
        return f"{self.work}, {self.size}" if self.size else self.work

    def runs(self) -> list[Run]:
        return [Run(driver, self.command, gpus=self.gpus) for driver in (RESCL, *PEERS)]

    def host_runs(self) -> list[Run]:
        return self.runs()

    def modelled_runs(self) -> list[Run]:
        return [run.modelled() for run in self.runs() if self.modelled]


@dataclass(frozen=True)
class Application(Contest):
    """Its host time is that of the calls which it has made on each driver, made again without it."""

    # docs/evidence/performance.md has the reasons.
    rusticl_broken_on: tuple[str, ...] = ()

    def runs(self) -> list[Run]:
        return [
            replace(run, broken_on=self.rusticl_broken_on) if run.driver == RUSTICL else run
            for run in super().runs()
        ]

    def host_runs(self) -> list[Run]:
        return [Run(run.driver, "replay time", replace(run, execute=True)) for run in self.runs()]


@dataclass(frozen=True)
class Code:
    """The kernels that applications launch on rescl, compiled by rescl and by ROCm."""

    applications: tuple[Application, ...]
    tolerance: float = 0.03


Row = Sequence[Line | Contest | Code]

# The target of work whose time on the GPU is mostly that of getting it there.
LAUNCH_BOUND = 0.5
KIB, MIB = 1 << 10, 1 << 20
SMALL, MEDIUM, LARGE = 256, 4 * MIB, 16 * MIB
EVERY_SIZE = (SMALL, 4 * KIB, 64 * KIB, MIB, LARGE)
THREE_SIZES = (SMALL, 64 * KIB, LARGE)
MIDDLE_SIZES = (64 * KIB, MEDIUM)
ODD_SIZES = (KIB, MIB)


def size_text(size: int) -> str:
    unit, name = next(it for it in ((MIB, "MiB"), (KIB, "KiB"), (1, "B")) if size % it[0] == 0)
    return f"{size // unit:,} {name}"


def call(name: str, work: str, size: int = SMALL, count: int = 0, **more: Any) -> Contest:
    """One of the calls of bench/calls."""
    count = count or max(4, min(200, 2 * MIB // size))
    return Contest(work, f"calls {name} {size} {count}", **more)


def sized(
    name: str, work: str, sizes: Sequence[int] = (SMALL, LARGE), **more: Any
) -> list[Contest]:
    """A call at several sizes. `more` is for those under 1 MiB."""
    return [
        replace(call(name, work, size, **(more if size < MIB else {})), size=size_text(size))
        for size in sizes
    ]


def transfer(name: str, work: str, sizes: Sequence[int] = (SMALL, LARGE)) -> list[Contest]:
    """From 1 MiB on, the host can do no better than to copy the bytes once."""
    contests = zip(sizes, sized(name, work, sizes))
    return [replace(contest, host=1) if size >= MIB else contest for size, contest in contests]


def launches(work: str, command: str, ioctls: float) -> Row:
    ours, pocl = (Run(driver, command) for driver in (RESCL, POCL))
    return [
        Contest(work, command, modelled=LAUNCH_BOUND),
        Line(work, Figure(ours), "PoCL, which runs the kernels", Figure(pocl)),
        Line(f"{work}: ioctls each", Figure(ours, "ioctls", ""), target=at_most(ioctls)),
    ]


def unchanged_set() -> list[Line]:
    large, small = (Figure(Run(RESCL, f"pointer_set stream {n} 5000")) for n in (100_000, 1))
    work = "Stream with an unchanged set of 100,000 allocations"
    return [Line(work, large, "a set of 1", small, at_most(1.25))]


def changed_set(size: int, count: int) -> Line:
    run = Run(RESCL, f"pointer_set change {size} {count}")
    work = f"`clSetKernelExecInfo`, launch and `clFinish`, {size:,} pointers"
    return Line(work, Figure(run), "`qsort`", Figure(run, "qsort"), at_most(2))


def indirect_access() -> Row:
    """A peer declares all the allocations, and again after each change."""
    row: list[Line | Contest] = []
    for mode, work in (
        ("stream", "Launch with indirect access"),
        ("churn", "A free, an allocation and a launch with indirect access"),
    ):
        for size, count in ((1, 200), (1000, 20)):
            command = f"indirect {mode} {size} {count}"
            row.append(Contest(work, command, size=f"{size:,} allocated"))
        large, small = (Figure(Run(RESCL, f"indirect {mode} {n} 5000")) for n in (100_000, 1))
        row.append(Line(f"{work}, 100,000 allocated", large, "1 allocated", small, at_most(1.25)))
    return row


def allocation() -> list[Line]:
    run, work = Run(RESCL, "svm_alloc 20000"), "`clSVMAlloc` and `clSVMFree`, 256 B"
    return [
        Line(work, Figure(run), "`malloc` and `free`", Figure(run, "malloc"), at_most(8)),
        Line(f"{work}: ioctls each", Figure(run, "ioctls", ""), target=at_most(0)),
    ]


def relaunch(kind: str, what: str, key: str, target: Target | None) -> Line:
    ours, idle = (
        Run(
            RESCL,
            f"relaunch {k} 1024 2",
            execute=True,
            always_simulated=True,
            simulator_counts=True,
        )
        for k in (kind, "idle")
    )
    work = f"Relaunch over 1 GiB of {kind}-grain SVM: more {what}"
    return Line(
        work,
        Figure(ours, key, ""),
        "a launch without it",
        Figure(idle, key, ""),
        target,
        excess,
    )


def cached_build() -> list[Line]:
    ours, pocl = (Figure(Run(driver, "build", execute=True)) for driver in (RESCL, POCL))
    return [Line("`clBuildProgram`, cached", ours, "PoCL", pocl, at_most(0.1))]


def cold_build(work: str, command: str, key: str, peer: Driver, target: Target | None) -> Line:
    """Always in wall time: rescl's compiler runs in other processes."""
    ours, theirs = (
        Figure(Run(driver, f"cold_build {command}", execute=True), f"{key}_wall", "ms")
        for driver in (RESCL, peer)
    )
    return Line(f"`clBuildProgram`, {work}", ours, peer.name, theirs, target)


def spirv_build(work: str, key: str) -> Line:
    ours, source = (
        Figure(Run(RESCL, f"cold_build {command}", execute=True), f"{key}_wall", "ms")
        for command in ("spirv 21 {scripts}/to-spirv", SINE)
    )
    return Line(f"`clBuildProgram`, {work}", ours, "rescl, from source", source, at_most(1))


SINE = "sine 21"
HASHCAT = "hashcat 1 {peers}/hashcat/usr/share/hashcat/OpenCL"


def simulator(work: str, command: str, target: Target | None = None) -> list[Line]:
    ours = Run(RESCL, f"compute {command} 9", execute=True, always_simulated=True)
    oclgrind = Run(OCLGRIND, f"compute {command} 1")
    work = f"Simulator, {work}: speed"
    return [Line(work, Figure(ours), "Oclgrind", Figure(oclgrind), target, speed_up)]


def hazards(work: str, command: str) -> Line:
    on = Run(RESCL, command, execute=True, always_simulated=True)
    off = replace(on, hazard_checks=False)
    return Line(f"Simulator's hazard checks: {work}", Figure(on), "without them", Figure(off))


def footprint() -> list[Line]:
    def of(driver: Driver) -> Figure:
        return Figure(Run(driver, "footprint"), "bytes", "MiB")

    work = "Host memory for the driver and a context"
    return [
        Line(f"{work}, MiB", of(RESCL), target=under(16)),
        *(Line(work, of(RESCL), other.name, of(other)) for other in (*PEERS, POCL)),
    ]


def overhead(
    setting: str, turn_on: Callable[[Run], Run], streams: Target | None = None
) -> list[Line]:
    works = [
        ("stream with a set of 100", "pointer_set stream 100 1000", streams),
        ("stream with a set of 100,000", "pointer_set stream 100000 1000", streams),
        ("launch and `clFinish`", "launch finish 500", None),
        ("`clSVMAlloc` and `clSVMFree`", "svm_alloc 2000", None),
    ]
    runs = [(work, Run(RESCL, command), target) for work, command, target in works]
    return [
        Line(f"`{setting}`: {work}", Figure(turn_on(run)), "without it", Figure(run), target)
        for work, run, target in runs
    ]


def checked_gemm(check: str, instructions: float) -> list[Line]:
    def count(gpu: str, check: str | None) -> Figure:
        run = Run(RESCL, "compute gemm 128 1", check=check, gpu=gpu).modelled()
        return Figure(run, "sim_modelled_events_instructions", "")

    work = f"`RESCL_CHECK={check}`: GEMM"
    ours = Run(RESCL, "compute gemm 128 5", execute=True, always_simulated=True, check=check)
    oclgrind = Run(OCLGRIND, "compute gemm 128 1", check=check)
    return [
        *(
            Line(
                f"{work}'s instructions on {gpu}",
                count(gpu, check),
                "without it",
                count(gpu, None),
                at_most(instructions),
            )
            for gpu in ("gfx1100", "gfx90a")
        ),
        Line(
            f"{work} on the simulator",
            Figure(ours),
            "Oclgrind with the same checks",
            Figure(oclgrind),
            at_most(0.1),
        ),
    ]


def replay(
    work: str, mode: str, launches: int, kernel: str = "mix_in", gpus: Sequence[str] = ("gfx1100",)
) -> list[Line]:
    """Against enqueueing the same launches.

    The simulator reads a replay's packets as it does any others, which takes far longer than all
    that the host does for one. So the targets are for the CPU time without the simulated GPU's.
    """

    def run(how: str, driver: Driver = RESCL, rounds: int = 0) -> Run:
        rounds = rounds or (32 if launches >= 1000 else 500)
        return Run(driver, f"command_buffer {how} {launches} {rounds} {kernel}")

    def host(how: str, driver: Driver = RESCL) -> Figure:
        return Figure(run(how, driver), "host_cpu", "µs")

    def modelled(how: str, gpu: str, end: str) -> Figure:
        on_gpu = replace(run(how, rounds=max(2, 200 // launches)), gpu=gpu).modelled()
        return Figure(on_gpu, f"sim_modelled_{end}_ns_total", "")

    def target(limit: float) -> Target | None:
        return at_most(limit) if launches >= 1000 else None

    limits = {RESCL: 0.05} | dict.fromkeys(PEERS, 0.02)
    return [
        *(
            Line(work, host(mode), f"enqueues on {it.name}", host("enqueue", it), target(limit))
            for it, limit in limits.items()
        ),
        Line(f"{work}, with the simulator", Figure(run(mode)), "enqueues", Figure(run("enqueue"))),
        *(
            Line(
                f"{work}: modelled ns on {gpu}, {end} end",
                modelled(mode, gpu, end),
                "enqueues",
                modelled("enqueue", gpu, end),
                at_most(1),
            )
            for gpu, end in product(gpus, ENDS)
        ),
    ]


def long_wait() -> list[Line]:
    share = Figure(Run(RESCL, "long_wait", execute=True), "share", "%")
    return [Line("A long `clFinish`: % of a core", share, target=under(2))]


CDNA = ("gfx90a", "gfx942", "gfx950")
APPLICATIONS = {
    "tinygrad": Application(
        "tinygrad: a training step", "training.py", rusticl_broken_on=("gfx90a",)
    ),
    "pyopencl": Application("pyopencl: a radix sort", "sorting.py", rusticl_broken_on=CDNA),
    "opencv": Application("OpenCV: a frame's edges", "vision.py"),
    "openmm": Application("OpenMM: two steps of water", "dynamics.py"),
}

ROWS: dict[str, Row] = {
    **{name: [application] for name, application in APPLICATIONS.items()},
    "code": [Code(tuple(APPLICATIONS.values()))],
    "stream": launches("Stream of small launches", "launch stream 5000", 0.05),
    "finish": launches("Launch and `clFinish`", "launch finish 1000", 3),
    "launch": [
        call("flushed", "Launch and `clFlush`", modelled=LAUNCH_BOUND),
        call("launch", "Launch over 4 MiB", MEDIUM),
        call("launch_coarse", "Launch over 4 MiB of coarse-grain SVM", MEDIUM),
        call("launch_fine", "Launch over 4 MiB of fine-grain SVM", MEDIUM),
        call("atomics", "16,384 atomic maxima on one word", 64 * KIB, 4),
    ],
    "kernels": [
        call("independent", "Four independent launches", 4 * KIB, 50),
        call("loop", "Kernel that loops by an argument", modelled=LAUNCH_BOUND),
        call("loop_on_data", "Kernel that loops by its data", modelled=LAUNCH_BOUND),
        call("reduction", "Reduction in local memory", 64 * KIB),
        call("private_array", "Kernel with a private array of 1 KiB", 4 * KIB, 50),
        call("two_dimensions", "Launch in two dimensions with no group size", 64 * KIB),
        call("many_arguments", "Launch with 24 new arguments", modelled=LAUNCH_BOUND),
    ],
    "sub-groups": [
        call("shuffles", "Kernel of 96 shuffles", 256 * KIB),
        call("sub_group_reductions", "Kernel of 32 reductions and scans", 256 * KIB),
        call("active_reductions", "Kernel of 32 reductions and scans of some lanes", 256 * KIB),
    ],
    "loops": [
        *sized("write_launch", "Write and launch", modelled=LAUNCH_BOUND),
        *sized("write_launch_read", "Write, launch and read", EVERY_SIZE, modelled=LAUNCH_BOUND),
        call("launch_read", "Launch, and a read of one word", modelled=LAUNCH_BOUND),
        call("double_buffered", "Writes of 1 MiB beside launches on another queue", MIB, 8),
        call("migrate", "Migration of 1 MiB to the host and back, and a launch", MIB),
    ],
    "write": [
        *transfer("write", "Write", EVERY_SIZE),
        *transfer("write_blocking", "Blocking write", EVERY_SIZE),
    ],
    "read": [
        *transfer("read", "Read", THREE_SIZES),
        *transfer("read_blocking", "Blocking read", EVERY_SIZE),
    ],
    "host-memory": [
        *transfer("write_fresh", "Blocking write from a new range", MIDDLE_SIZES),
        *transfer("read_fresh", "Blocking read to a new range", MIDDLE_SIZES),
        *transfer("read_untouched", "Blocking read to untouched pages", [MEDIUM]),
        *transfer("write_pinned", "Write from a mapped `ALLOC_HOST_PTR` buffer", [MEDIUM]),
        *transfer("read_pinned", "Blocking read to a mapped `ALLOC_HOST_PTR` buffer", [MEDIUM]),
    ],
    "unaligned": [
        *transfer("write_odd", "Unaligned blocking write", ODD_SIZES),
        *transfer("read_odd", "Unaligned blocking read", ODD_SIZES),
        *sized("copy_odd", "Unaligned copy", ODD_SIZES),
        *sized("fill_odd", "Unaligned fill with a byte", ODD_SIZES),
    ],
    "map": [
        *transfer("map_read", "Map and read", THREE_SIZES),
        *transfer("map_write", "Map and write", THREE_SIZES),
        *transfer("map_launch", "Map to read and write, and a launch", [MIB]),
        *transfer("map_launch_host", "Map of an `ALLOC_HOST_PTR` buffer, and a launch", [MIB]),
        *transfer("map_launch_in_place", "Map of a `USE_HOST_PTR` buffer, and a launch", [MIB]),
    ],
    "copy": sized("copy", "Copy", (SMALL, 64 * KIB, MIB, LARGE)),
    "fill": sized("fill", "Fill", THREE_SIZES),
    "rect": [
        *transfer("write_rect", "Write of a rectangle"),
        *transfer("read_rect", "Blocking read of a rectangle"),
        *sized("copy_rect", "Copy of a rectangle"),
    ],
    "images": [
        *transfer("write_image", "Write of an image", MIDDLE_SIZES),
        *transfer("read_image", "Blocking read of an image", MIDDLE_SIZES),
        *sized("copy_image", "Copy of an image", MIDDLE_SIZES),
    ],
    "svm": [
        *transfer("svm_write", "Copy to SVM"),
        *transfer("svm_read", "Blocking copy from SVM"),
        *transfer("svm_map", "Map and write of SVM, and a launch", (SMALL, MEDIUM)),
        *sized("svm_copy", "Copy within SVM"),
        *sized("svm_fill", "Fill of SVM"),
    ],
    "usm": [
        call("usm_allocation", "Allocation and free of device USM", count=2000, modelled=None),
        call("usm_launch", "Launch with a USM argument and the flags", modelled=LAUNCH_BOUND),
        *transfer("usm_write", "Copy to device USM"),
        *transfer("usm_read", "Blocking copy from device USM"),
        *sized("usm_copy", "Copy within device USM"),
        *sized("usm_fill", "Fill of device USM"),
        *sized("temporary_device_usm", "Temporary device USM", (SMALL, MEDIUM)),
        *sized("temporary_host_usm", "Temporary host USM", (SMALL, MEDIUM)),
        *sized("temporary_shared_usm", "Temporary shared USM", (SMALL, MEDIUM)),
    ],
    "indirect": indirect_access(),
    "temporary": [
        *sized("temporary", "Temporary buffer", (SMALL, MEDIUM)),
        *transfer("temporary_copied", "Temporary `COPY_HOST_PTR` buffer", THREE_SIZES),
        *sized("temporary_host", "Temporary `ALLOC_HOST_PTR` buffer", (SMALL, MEDIUM)),
        *sized("temporary_in_place", "Temporary `USE_HOST_PTR` buffer", (SMALL, MEDIUM)),
        call("temporary_part", "Temporary sub-buffer"),
        *sized("temporary_coarse", "Temporary coarse-grain SVM", (SMALL, MEDIUM)),
        *sized("temporary_fine", "Temporary fine-grain SVM", (SMALL, MEDIUM)),
    ],
    "events": [
        call("event", "Launch with an event"),
        call("profiled", "Profiled launch"),
        call("profile_read", "Profiled launch, a wait, and its times"),
        call("callback", "Launch with a callback"),
        call("user_event", "Launch behind a user event"),
        call("wait_list", "Launch that waits for the last one's event"),
        call("wait_for_previous", "Launch, and a wait for the one before"),
        call("marker", "Launch and a marker"),
        call("barrier", "Launch and a barrier"),
    ],
    "out-of-order": [
        call("out_of_order", "Out of order: four launches and a barrier", 4 * KIB, 50),
        call("out_of_order_chain", "Out of order: a launch of a chain", modelled=LAUNCH_BOUND),
    ],
    "chains": [
        call("two_queues", "Two launches of a chain across queues", modelled=LAUNCH_BOUND),
        *(
            replace(contest, gpus=2)
            for contest in sized("two_gpus", "Two launches of a chain across GPUs", (SMALL, MEDIUM))
        ),
        call("one_of_two_gpus", "Launch over 4 MiB in a context of two GPUs", MEDIUM, gpus=2),
    ],
    "objects": [
        call("new_queue", "New queue, a launch and `clFinish`", count=10),
        call("new_kernel", "New kernel and a launch"),
        call("new_program", "New program from a binary, and a launch", count=10),
        call("new_context", "New context, queue and buffer, and a read", count=3),
    ],
    "queries": [
        call("arguments_alone", "24 calls of `clSetKernelArg`", count=5000, modelled=None),
        call("queries", "Five queries, a retain and a release", count=5000, modelled=None),
    ],
    "threads": [
        call("one_thread", "200 launches from one thread", count=3, modelled=LAUNCH_BOUND),
        call(
            "two_threads", "200 launches from each of two threads", count=3, modelled=LAUNCH_BOUND
        ),
    ],
    "startup": [Contest("From the first call to the first read", "startup")],
    "replay": [
        *replay("Replay of 1,000 launches", "replay", 1000, gpus=("gfx1100", "gfx90a", "gfx942")),
        *replay("Replay of 1,000 launches that loop by their data", "replay", 1000, "loop_on_data"),
        *replay("Update of one of 1,000 launches, and a replay", "update", 1000),
        *replay("Replay of 10 launches", "replay", 10),
        *replay("Update of one of 10 launches, and a replay", "update", 10),
    ],
    "set": unchanged_set(),
    "exec-info": [changed_set(1000, 101), changed_set(10_000, 31), changed_set(100_000, 9)],
    "alloc": allocation(),
    "relaunch": [
        relaunch("coarse", "pages walked", "sim_userptr_pages_walked", at_most(0)),
        relaunch("coarse", "bytes over the bus", "sim_bus_bytes", at_most(0)),
        relaunch("fine", "pages walked", "sim_userptr_pages_walked", at_most(0)),
        relaunch("fine", "bytes over the bus", "sim_bus_bytes", None),
    ],
    "build": cached_build(),
    "cold-build": [
        cold_build("a new kernel with `sin`", SINE, "time", RUSTICL, at_most(4)),
        cold_build("a new kernel with `sin`", SINE, "time", ROCM_OFFLINE, None),
        cold_build("the same as a process's first", SINE, "first", RUSTICL, None),
    ],
    "spirv-build": [spirv_build("a new kernel with `sin`, from SPIR-V", "time")],
    "large-build": [cold_build("hashcat's SHA-256", HASHCAT, "time", ROCM_OFFLINE, at_most(1))],
    "arithmetic": simulator("arithmetic kernel", "arithmetic 16384", at_least(100)),
    "memory": simulator("memory-bound kernel", "memory 1048576"),
    "gemm": simulator("GEMM", "gemm 128"),
    "hazards": [
        hazards("a small launch in a stream", "launch stream 2000"),
        hazards("the same with a set of 100,000", "pointer_set stream 100000 2000"),
        hazards("GEMM", "compute gemm 128 9"),
    ],
    "footprint": footprint(),
    "check": [
        *checked_gemm("1", instructions=5),
        *checked_gemm("all", instructions=20),
        *overhead("RESCL_CHECK=1", lambda run: replace(run, check="1"), streams=at_most(20)),
    ],
    "trace": overhead("RESCL_TRACE", lambda run: replace(run, trace=True)),
    "wait": long_wait(),
}
