"""Assembly text to a linked code object, with the clang and lld of the ziglang package."""

import importlib.util
import os
import re
import struct
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from gfxflow.binary.blobs import system_errors
from gfxflow.binary.limits import MAX_ASSEMBLY_SIZE
from gfxflow.binary.records import located, printable
from gfxflow.errors import FormatError, SelectionError, UnsupportedError, missing_extra
from gfxflow.files import note_input
from gfxflow.machine.targets import TargetId
from gfxflow.machine.traits import PROCESSORS, Family

TRIPLE = "amdgcn-amd-amdhsa"
# A line of `.rept` or `.fill` can ask for any amount of time, memory and output.
MAX_SECONDS = 120
MAX_MEMORY = 2 << 30
MAX_OUTPUT = 1 << 30

INPUT_NAME = "input.s"
_TARGET = re.compile(r'^[ \t]*\.amdgcn_target[ \t]+"([^"\n]*)"', re.MULTILINE | re.IGNORECASE)
_INCLUDE = re.compile(r'\.(include|incbin)[ \t]*"([^"\n]+)"', re.IGNORECASE)
_VERSION = re.compile(r"^[ \t]*\.amdhsa_code_object_version[ \t]+(\d+)", re.MULTILINE)
_METADATA_VERSION = re.compile(r"^amdhsa\.version:\s*(?:-|\[)\s*1\s*(?:-|,)\s*(\d)", re.MULTILINE)
_WAVE32 = re.compile(r"^[ \t]*\.amdhsa_wavefront_size32[ \t]+(\w+)", re.MULTILINE)
_REGISTER_HALF = re.compile(r"\bv(?:\d+|\[[^]\n]{1,80}\])\.[lh]\b")
_TRUE16 = ["-Xclangas", "-target-feature", "-Xclangas", "+real-true16"]
_FLAGS_OFFSET = 48  # of e_flags
_DIAGNOSTIC = re.compile(r"^(?:(.*?):(\d+):(\d+): |.*?)(error|note): (.*)$", re.MULTILINE)
_UNLINKABLE = re.compile(r"against symbol '(.*)'; recompile|undefined \w* ?symbol: (.*)")
_COMMENT = re.compile(r'"[^"\n]*"|(/\*.*?\*/|(?:;|//|^[ \t]*#)[^\n]*)', re.MULTILINE | re.DOTALL)
_DECLARATION = re.compile(r"\s*\.(?:globa?l|hidden|protected|weak|extern|type|size|macro)\b")


def zig() -> str:
    """The zig executable. `zig clang` and `zig ld.lld` are LLVM's, for any AMD GPU target."""
    spec = importlib.util.find_spec("ziglang")
    if spec is None or spec.origin is None:
        raise missing_extra("assembly", "asm")
    return str(Path(spec.origin).with_name("zig.exe" if os.name == "nt" else "zig"))


def declared_target(text: str) -> TargetId | None:
    """The target that an `.amdgcn_target` directive names."""
    match = _TARGET.search(text)
    return TargetId.parse(match[1]) if match else None


def without_comments(text: str) -> str:
    """The text with blanks for its comments, so that all else keeps its line and column."""
    return _COMMENT.sub(lambda m: re.sub(r"[^\n]", " ", m[0]) if m[1] else m[0], text)


def assemble(
    text: str,
    target: str | None = None,
    *,
    source: str = "<assembly>",
    link: bool = True,
    link_flags: Sequence[str] = (),
    include: Path | None = None,
    debug: bool = False,
    wave_size: int | None = None,
) -> bytes:
    """Assemble `text` and link it. Errors name `source` and the line.

    `target` may be left out when the text has an `.amdgcn_target` directive. On targets with two
    wave sizes, `wave_size` or that of the text's kernels is used; else wave32 if the text allows.
    """
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    with (
        located(source),
        system_errors("cannot write a temporary file (see TMPDIR)"),
        tempfile.TemporaryDirectory(prefix="gfxflow-") as name,
    ):
        folder = Path(name)
        chosen, known = _choose_target(text, target)
        given = _TARGET.sub(partial(_respelled, chosen, known), text)
        (folder / INPUT_NAME).write_bytes(given.encode(errors="surrogateescape") + b"\n")
        command = ["clang", "-target", TRIPLE, f"-mcpu={known}", *_version_flags(text)]
        if known.traits and known.traits.family in Family.GFX11_UP and _REGISTER_HALF.search(text):
            command += _TRUE16
        if include:
            command.append(f"-I{include.resolve()}")
            _note_included(text, include)
        command += [*["-g"] * debug, "-c", "-x", "assembler", INPUT_NAME, "-o", "output.o"]
        failures = []
        for flags in _wave_flags(text, chosen, wave_size):
            if (failure := run_tool([*command, *flags], folder)) is None:
                break
            failures.append(failure)
        else:
            raise FormatError(_explain(min(failures, key=lambda f: f.count("error:")), text))
        if not link:
            return _marked((folder / "output.o").read_bytes(), chosen)
        if failure := run_tool(
            ["ld.lld", "-shared", *link_flags, "output.o", "-o", "output"], folder
        ):
            raise FormatError(_explain_linking(failure, text))
        return _marked((folder / "output").read_bytes(), chosen)


def _note_included(text: str, folder: Path) -> None:
    """The assembler reads these files itself, and no output may replace them."""
    seen: set[str] = set()
    pending = _INCLUDE.findall(text)
    while pending:
        directive, name = pending.pop()
        with suppress(OSError, ValueError):
            path = os.path.realpath(folder / name)
            if path in seen or not os.path.isfile(path):
                continue
            seen.add(path)
            note_input(path)
            if directive.lower() == "include":
                with open(path, encoding="utf-8", errors="surrogateescape") as stream:
                    pending += _INCLUDE.findall(stream.read(MAX_ASSEMBLY_SIZE))


def _respelled(chosen: TargetId, known: TargetId, directive: re.Match[str]) -> str:
    """The directive with the one triple, and the processor, that the assembler takes."""
    triple, found, features = directive[1].partition(chosen.processor)
    if not (found and "-amd-amdhsa-" in triple):
        return directive[0]
    return f'.amdgcn_target "{TRIPLE}--{known.processor}{features}"'


def _marked(data: bytes, target: TargetId) -> bytes:
    """The object for `target` itself, where another processor stood in for it."""
    if PROCESSORS[target.processor].encoded_as == target.processor:
        return data
    marked = bytearray(data)
    (flags,) = struct.unpack_from("<I", data, _FLAGS_OFFSET)
    struct.pack_into("<I", marked, _FLAGS_OFFSET, target.into_flags(flags))
    return bytes(marked)


def _choose_target(text: str, wanted: str | None) -> tuple[TargetId, TargetId]:
    """The text's target, and the one with its encodings that the assembler knows."""
    declared = declared_target(text)
    if declared and wanted and not declared.matches(wanted):
        raise SelectionError(f"the text is for {declared} (.amdgcn_target), not for {wanted}")
    chosen = declared or (TargetId.parse(wanted) if wanted else None)
    if chosen is None:
        raise SelectionError("the text has no .amdgcn_target directive: name a target")
    if chosen.processor not in PROCESSORS:
        names = (name for name, processor in PROCESSORS.items() if processor.encoded_as)
        choices = ", ".join(sorted(names, key=lambda name: (len(name), name)))
        raise SelectionError(f"unknown target {chosen}; the choices are {choices}")
    if (known := PROCESSORS[chosen.processor].encoded_as) is None:
        raise UnsupportedError(f"cannot assemble for {chosen}: it is newer than the assembler")
    return chosen, TargetId(known, chosen.features)


def _version_flags(text: str) -> list[str]:
    """Compilers before LLVM 18 tell the code object version only through the metadata's."""
    if not _VERSION.search(text) and (match := _METADATA_VERSION.search(text)):
        return [f"-mcode-object-version={4 if int(match[1]) < 2 else 5}"]
    return []


def _wave_flags(text: str, target: TargetId, wave_size: int | None) -> list[list[str]]:
    """The flags to try in turn: the assembler takes the wave size from its command line alone."""
    if target.only_wave_size:
        return [[]]
    wave32: list[str] = []
    wave64 = ["-mwavefrontsize64"]
    if wave_size:
        return [wave64 if wave_size == 64 else wave32]
    return [wave64, wave32] if "0" in _WAVE32.findall(text) else [wave32, wave64]


def run_tool(arguments: list[str], folder: Path, scale: int = 1) -> str | None:
    """Run a tool of zig's, and return what it printed if it failed. ``scale`` raises its limits."""
    seconds = MAX_SECONDS * scale
    with (folder / "log").open("w+b") as log:
        try:
            process = subprocess.Popen(
                [zig(), *arguments], cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        except OSError as error:
            raise UnsupportedError(f"cannot run the assembler: {error.strerror}") from None
        # A wait with a timeout polls, and would oversleep by half of a short run.
        started, timer = time.monotonic(), threading.Timer(seconds, process.kill)
        try:
            timer.start()
            _limit(process.pid, scale)
            if (status := process.wait()) and time.monotonic() - started >= seconds:
                raise FormatError(f"the assembler did not finish in {seconds} s")
        finally:
            timer.cancel()
            process.kill()
            process.wait()
        log.seek(0)
        printed = log.read(1 << 20).decode(errors="replace")
    if status < 0 and "error:" not in printed:
        return f"error: the assembler crashed or ran out of memory or space (signal {-status})"
    return (printed or f"error: exit status {status}") if status else None


def _limit(pid: int, scale: int) -> None:
    if sys.platform == "linux":
        import resource

        for kind, limit in (
            (resource.RLIMIT_AS, MAX_MEMORY * scale),
            (resource.RLIMIT_FSIZE, MAX_OUTPUT),
            (resource.RLIMIT_CORE, 0),
        ):
            with suppress(OSError, ValueError):  # it has ended, or has a lower limit already
                resource.prlimit(pid, kind, (limit, limit))


def _explain(printed: str, text: str) -> str:
    """The first error on one line, with its place. One in a macro is placed at the macro's use."""
    found = _DIAGNOSTIC.findall(printed)
    errors = [n for n, diagnostic in enumerate(found) if diagnostic[3] == "error"]
    if not errors:
        return printable(printed.strip().partition("\n")[0])
    first = found[errors[0] : errors[1] if len(errors) > 1 else None]
    message: str = first[0][4]
    for file, line, column, _, _ in first:
        if file == INPUT_NAME:
            message = _placed(message, text, int(line), int(column))
            break
        if file and not file.startswith("<"):
            message = f"{file}, line {line}, column {column}: {message}"
            break
    return message + (f" (and {len(errors) - 1} more)" if len(errors) > 1 else "")


def _explain_linking(printed: str, text: str) -> str:
    """The assembler takes a mistyped register for a symbol, and only the linker objects to it."""
    message = _explain(printed, text)
    if (match := _UNLINKABLE.search(printed.partition("\n")[0])) is None:
        return f"cannot link: {message}"
    symbol = match[1] or match[2]
    code = without_comments(text)
    name = rf"(?<![\w.$\\]){re.escape(symbol)}"
    if not match[1]:
        message = f"cannot link: {message}"
    elif re.search(rf'{name}"?:', code):
        message = f"{symbol} is exported, so write its address as {symbol}@rel32@lo and @hi"
    else:
        message = f"{symbol} is no register and no defined symbol"
    use = re.compile(rf"{name}(?![\w.$:{'@' if match[1] else ''}])")
    for number, line in enumerate(code.split("\n"), 1):
        if not _DECLARATION.match(line) and (found := use.search(line)):
            return _placed(printable(message), text, number, found.start() + 1)
    return printable(message)


def _placed(message: str, text: str, line: int, column: int) -> str:
    quoted = "".join(text.split("\n")[line - 1 : line])
    return f"line {line}, column {column}: {message}: {' '.join(quoted.split())[:120]}"
