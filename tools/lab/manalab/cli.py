# SPDX-License-Identifier: GPL-2.0
"""lab run, lab shell and lab setup."""

import argparse
import os
import shlex
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from . import host, image, kernel, shell
from .config import Config
from .errors import LabError
from .pair import Pair

# As with timeout(1) and env(1), a failure of the tool itself has a status that scripts avoid.
LAB_FAILED = 125


def _between(low: int, high: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not text.isdecimal() or not low <= int(text) <= high:
            raise argparse.ArgumentTypeError(f'"{text}" is not a number from {low} to {high}')
        return int(text)
    return number


def _existing(text: str) -> Path:
    if not os.path.exists(text):
        raise argparse.ArgumentTypeError(f"{text} does not exist")
    return Path(text)


def _directory(text: str) -> Path:
    if not os.path.isdir(text):
        raise argparse.ArgumentTypeError(f"{text} is not a directory")
    return Path(text)


def _script(text: str) -> bytes:
    try:
        return sys.stdin.buffer.read() if text == "-" else Path(text).read_bytes()
    except OSError as error:
        raise argparse.ArgumentTypeError(f"cannot read {text}: {error.strerror}") from None


def _add_pair_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--driver", choices=("ours", "in-tree"), default="ours", help="which mana_ib to load")
    add("--peer", choices=("mana", "rxe"), default="mana", help="the server's device")
    add("--device", choices=("mana", "rxe"), default="mana", help="the client's device")
    add("--azure", action="store_true",
        help="as on Azure: addresses on a master device, udev, two CPUs, the adapter's limits")
    add("--systemd", action="store_true", help="the same, with systemd as process 1")
    add("--model", action="append", default=[], metavar="NAME=VALUE,...", help="model options")
    add("--server", type=_script, metavar="FILE", help="run this on the server first")
    add("--timeout", type=_between(1, 86400), default=600, metavar="SECONDS",
        help="for each script (default 600)")
    add("--cpus", type=_between(1, 8), metavar="N",
        help="of each guest (default 1, or 2 with --azure)")
    add("--memory", type=_between(512, 65536), default=1024, metavar="MIB",
        help="of each guest (default 1024)")
    add("--mtu", type=_between(1280, 9000), default=1500, metavar="BYTES",
        help="of eth0 (default 1500); 4200 allows a path MTU of 4096")
    add("--iommu", action="store_true", help="put each adapter behind an IOMMU")
    add("--no-slub-debug", action="store_true", help="boot without slab poisoning")
    add("--no-pcap", action="store_true", help="do not capture the link")
    add("--file", type=_existing, action="append", default=[], metavar="PATH",
        help="copy a file or directory to /lab/files")
    add("--module", type=_existing, action="append", default=[], metavar="KO",
        help="install a module for modprobe")
    add("--share", type=_directory, action="append", default=[], metavar="DIR",
        help="show a host directory, read-only, at the same path")
    add("--append", action="append", default=[], metavar="WORDS", help="kernel arguments")
    add("--qemu", type=shlex.split, action="extend", default=[], metavar="WORDS",
        help="QEMU arguments, as in --qemu='-icount shift=0'")
    add("--model-program", type=_existing, metavar="FILE", help="run this build of the model")


def parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="lab")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, description in (("run", "Boot two guests and run a bash script on the client."),
                              ("shell", "Boot two guests and give a prompt on the client."),
                              ("setup", "Build what the guests need, if it is not cached.")):
        command = commands.add_parser(name, description=description, allow_abbrev=False)
        command.add_argument("--kernel", type=kernel.checked_name, default="stock",
                             help=f"{kernel.NAMES} (default stock)")
        if name != "setup":
            _add_pair_options(command)
        if name == "run":
            command.add_argument("script", type=_script, metavar="FILE",
                                 help='the client\'s script; "-" reads standard input')
    return parser.parse_args(argv)


def configure(args: argparse.Namespace) -> Config:
    config = Config.of(
        peer=args.peer, mtu=args.mtu, device=args.device, driver=args.driver, kernel=args.kernel,
        model=tuple(args.model), memory=args.memory, iommu=args.iommu,
        azure=args.azure or args.systemd, systemd=args.systemd,
        slub_debug=not args.no_slub_debug, kernel_args=tuple(args.append),
        qemu_args=tuple(args.qemu), files=tuple(args.file), modules=tuple(args.module),
        shares=tuple(args.share), **({"cpus": args.cpus} if args.cpus else {}))
    return replace(config, pcap=not args.no_pcap, model_program=args.model_program)


class _Echo:
    """Prints a script's output, and remembers whether its last line is unfinished."""

    def __init__(self) -> None:
        self._open_line = False

    def __call__(self, data: bytes) -> None:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
        self._open_line = not data.endswith(b"\n")

    def finish_line(self) -> None:
        if self._open_line:
            print(file=sys.stderr)


def _session(args: argparse.Namespace) -> int:
    if args.command == "shell" and not os.isatty(0):
        raise LabError('"lab shell" needs a terminal; "lab run -" takes commands from a pipe')
    pair = Pair(configure(args), args.command)
    host.say(f"booting; logs are in {os.path.relpath(pair.directory)}")
    echo = _Echo()
    try:
        with pair:
            if args.server is not None:
                pair.server.start(args.server, strict=False).wait(args.timeout)
            if args.command == "shell":
                shell.start(pair.server, again=True)
                host.say("for a prompt on the server, in another terminal: "
                         f"cd {shlex.quote(str(pair.server.directory))} && "
                         f"{shlex.quote(str(host.LAB / 'lab'))} exec "
                         "socat -,rawer,escape=0x1d unix:shell.sock")
                return shell.interact(pair)
            job = pair.client.start(args.script, strict=False)
            return job.wait(args.timeout, check=False, sink=echo).status
    except LabError:
        echo.finish_line()
        raise


def main(argv: list[str]) -> int:
    args = parse(argv)
    try:
        if args.command != "setup":
            return _session(args)
        image.initramfs(kernel.get(args.kernel))
        image.root_disk(kernel.get(args.kernel))
        return 0
    except LabError as error:
        host.report(error)
    except OSError as error:
        host.say(str(error))
    except KeyboardInterrupt:
        host.say("interrupted")
        return 130
    return LAB_FAILED
