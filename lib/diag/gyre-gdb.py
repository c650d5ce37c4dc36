"""The gdb command gyre-fibers. It runs no code in the program, so it also works on a core file."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import dataclass, field

import gdb
import gdb.unwinder

WORD_BYTES = 8
MAX_FRAMES = 64

Registers = dict[str, int]


def members(head: gdb.Value, type_name: str) -> Iterator[gdb.Value]:
    """Yields the structures in a list, each of which is linked through its member `link`."""
    struct = gdb.lookup_type(type_name)
    offset = int(gdb.Value(0).cast(struct.pointer())["link"].address)
    link = head["next"]
    seen = {int(head.address), 0}
    while int(link) not in seen:
        seen.add(int(link))
        yield gdb.Value(int(link) - offset).cast(struct.pointer()).dereference()
        link = link["next"]


def read_word(address: int) -> int:
    return int.from_bytes(gdb.selected_inferior().read_memory(address, WORD_BYTES), "little")


def without_suffix(symbol: str) -> str:
    """Drops what a compiler adds to a function's name, such as .localalias or .isra.0."""
    return symbol.partition(".")[0]


def function_name(address: int) -> str:
    return without_suffix(str(gdb.execute(f"info symbol {address}", to_string=True)).split()[0])


def saved_registers(context: gdb.Value) -> Registers:
    """Reads what switch.S, or else swapcontext(), saved of a suspended fiber."""
    inside = int(context["inside"])
    x86 = "x86-64" in gdb.selected_inferior().architecture().name()
    if int(context["switch_to"]) != int(gdb.parse_and_eval("&gyre__switch")):
        saved = gdb.Value(inside).cast(gdb.lookup_type("ucontext_t").pointer())["uc_mcontext"]
        if x86:
            places = {"r12": 4, "r13": 5, "r14": 6, "r15": 7, "rbp": 10, "rbx": 11, "rsp": 15, "rip": 16}
            return {name: int(saved["gregs"][place]) for name, place in places.items()}
        registers = {f"x{number}": int(saved["regs"][number]) for number in range(19, 31)}
        return registers | {"sp": int(saved["sp"]), "pc": registers["x30"]}
    names = ["r15", "r14", "r13", "r12", "rbx", "rbp", "rip"] if x86 else ["x29", "pc"]
    names += [] if x86 else [f"x{number}" for number in range(19, 29)]
    registers = {name: read_word(inside + WORD_BYTES * place) for place, name in enumerate(names)}
    return registers | ({"rsp": inside + 56} if x86 else {"sp": inside + 160})


@dataclass
class FrameId:
    sp: gdb.Value
    pc: gdb.Value


class FiberUnwinder(gdb.unwinder.Unwinder):  # type: ignore[name-defined]
    """Makes a fiber appear to be the caller of the thread's innermost frame. A core's registers cannot be set."""

    def __init__(self) -> None:
        super().__init__("gyre-fiber")
        self.registers: Registers = {}

    def __call__(self, pending: gdb.PendingFrame) -> gdb.UnwindInfo | None:
        if not self.registers or pending.level() != 0:
            return None
        stack = gdb.Value(self.registers.get("rsp") or self.registers["sp"]).cast(pending.read_register("sp").type)
        info = pending.create_unwind_info(FrameId(stack - WORD_BYTES, pending.read_register("pc")))
        for name, value in self.registers.items():
            info.add_saved_register(name, gdb.Value(value).cast(pending.read_register(name).type))
        return info

    def show(self, registers: Registers) -> None:
        self.registers = registers
        gdb.invalidate_cached_frames()


@dataclass
class Backtrace:
    lines: list[str] = field(default_factory=list)
    return_addresses: dict[int, int] = field(default_factory=dict)  # By their offset from the saved registers.

    def fits(self, inside: int) -> bool:
        return all(read_word(inside + offset) == pc for offset, pc in self.return_addresses.items())


def describe(frame: gdb.Frame) -> str:
    place = frame.find_sal()
    source = f" at {place.symtab.filename}:{place.line}" if place.symtab else ""
    return f"    in {without_suffix(frame.name() or hex(frame.pc()))}{source}"


def unwind(fiber: gdb.Value, unwinder: FiberUnwinder) -> Backtrace:
    """Takes the frames between gyre's own at either end of the fiber's stack."""
    unwinder.show(saved_registers(fiber["context"]))
    inside = int(fiber["context"]["inside"])
    trace = Backtrace()
    frame = gdb.newest_frame().older()
    while frame and frame.name() != "fiber_main" and len(trace.lines) < MAX_FRAMES:
        stack = int(frame.read_register("sp"))
        if stack > int(fiber["inner_frame"]):
            trace.lines.append(describe(frame))
            trace.return_addresses[stack - WORD_BYTES - inside] = int(frame.pc())
        frame = frame.older()
    return trace


def now_ns(loop: gdb.Value) -> int:
    """A core file or another machine has no clock to read, so there the loop's latest turn stands for the present."""
    connection = gdb.selected_inferior().connection  # type: ignore[attr-defined]
    live = connection and connection.type == "native" and not loop["virtual_time"]
    return time.monotonic_ns() if live else int(loop["looked_ns"])


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


class FibersCommand(gdb.Command):
    """List gyre's fibers: each one's name, what it awaits, for how long, and its frames.

    Equal fibers are counted together. A fiber that is running is in its thread's backtrace."""

    def __init__(self) -> None:
        super().__init__("gyre-fibers", gdb.COMMAND_STACK)
        self.unwinder = FiberUnwinder()
        self.traces: dict[tuple[int, int], list[Backtrace]] = {}
        gdb.unwinder.register_unwinder(None, self.unwinder, replace=True)

    def frames_of(self, fiber: gdb.Value) -> list[str]:
        """Unwinding is slow, so a fiber that has an earlier one's return addresses gets that one's frames."""
        if not fiber["suspended"] or not fiber["inner_frame"]:
            return []
        inside = int(fiber["context"]["inside"])
        if read_word(int(fiber["inner_frame"]) + WORD_BYTES) == 0:  # A return address.
            return ["    (its stack is missing from the core file)"]
        similar = self.traces.setdefault((int(fiber["site"]), int(fiber["outer_frame"]) - inside), [])
        trace = next((known for known in similar if known.fits(inside)), None) or unwind(fiber, self.unwinder)
        if trace not in similar:
            similar.append(trace)
        return trace.lines

    def count(self, loops: list[gdb.Value]) -> dict[tuple[str | int, str, str], list[float]]:
        """Gives the seconds that each fiber has waited, by name or function, await and frames."""
        waits: dict[tuple[str | int, str, str], list[float]] = {}
        for fibers in loops:
            now = now_ns(fibers["stacks"]["loop"])
            for fiber in members(fibers["members"], "struct gyre_fiber"):
                if not fiber["fn"]:
                    continue
                name: str | int = fiber["name"].string(errors="replace") if fiber["name"] else int(fiber["fn"])
                state = f"awaiting {fiber['site'].string(errors='replace')}" if fiber["suspended"] else "running"
                frames = "".join(line + "\n" for line in self.frames_of(fiber))
                waits.setdefault((name, state, frames), []).append(max(now - (int(fiber["since_ns"]) or now), 0) / 1e9)
        return waits

    def invoke(self, argument: str, from_tty: bool) -> None:
        head = gdb.lookup_static_symbol("gyre__fiber_loops")
        if not head or not gdb.selected_inferior().pid:
            raise gdb.GdbError("gyre-fibers needs a process or core file that uses fibers, and a gyre built with -g.")
        loops = list(members(head.value(), "gyre__fibers"))
        try:
            waits = self.count(loops)
        finally:
            self.unwinder.show({})
            self.traces.clear()
        total = counted(sum(map(len, waits.values())), "fiber")
        gdb.write(f"Process {gdb.selected_inferior().pid} has {total} on {counted(len(loops), 'loop')}\n")
        for (name, state, frames), seconds in sorted(waits.items(), key=lambda item: -len(item[1])):
            shortest = f"{min(seconds):.3f} to " if max(seconds) - min(seconds) >= 0.001 else ""
            duration = "" if state == "running" else f" for {shortest}{max(seconds):.3f} s"
            title = name if isinstance(name, str) else function_name(name)
            gdb.write(f'{counted(len(seconds), "fiber")} "{title}" {state}{duration}\n{frames}')


FibersCommand()
