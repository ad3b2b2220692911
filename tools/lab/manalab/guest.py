# SPDX-License-Identifier: GPL-2.0
"""One guest: QEMU, its model if it has one, and the directory that it sees as /lab."""

import contextlib
import json
import os
import shlex
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from . import build, console, host, kernel, qemu, secureboot
from .channel import Qmp, Watch, wait_for
from .config import AZURE_LIMITS, Config, Driver
from .errors import LabError
from .job import Job, Result
from .model import Model
from .process import Log, Process


def _link_or_copy(source: str, target: str) -> None:
    # Nothing writes into a module: depmod and installers replace files.
    try:
        os.link(source, target)
    except OSError:
        shutil.copy(source, target)


class Guest:
    def __init__(self, name: str, pair: Config, run: Path, watch: Watch) -> None:
        self.name = name
        self.config = pair.client if name == "client" else pair.server
        self.kernel = kernel.get(self.config.kernel)
        self.driver = self.config.driver
        self.directory = run / name
        self.share = self.directory / "share"

        number = 1 if name == "client" else 2
        self.address = f"192.0.2.{number}"
        self.address6 = f"2001:db8::{number}"
        self.mac = f"02:00:00:00:00:0{number}"
        self._azure = self.config.azure and self.config.device == "mana"
        # udev names it after its PCI slot.
        self.rdma_device = ("rocep1s0" if self._azure else
                            "mana_0" if self.config.device == "mana" else "rxe0")

        self._pair = pair
        self._watch = watch
        self._environment = {
            "ROLE": name, "ADDR": self.address, "ADDR6": self.address6,
            "PEER": f"192.0.2.{3 - number}", "PEER6": f"2001:db8::{3 - number}",
            "RDMA_DEV": self.rdma_device, "CHECKOUT": str(host.CHECKOUT),
        }
        self._shares = [host.CHECKOUT, *(path.resolve() for path in self.config.shares)]
        self._modules = self.share / "lib/modules" / self.kernel.release
        self._model: Model | None = None
        self._qemu: Process | None = None
        self._boots = 0
        self._jobs = 0
        self._allow_violations = False

        self.share.mkdir(parents=True)
        self.console = Log(self.directory / "console.log")
        timeout = 60 * self.kernel.slowdown
        self._agent = Qmp(f"the {name}", self.directory / "agent.sock", watch, timeout)
        self._monitor = Qmp(f"the {name}'s QEMU", self.directory / "qmp.sock", watch)

    # Scripts

    def start(self, script: str | bytes, strict: bool = True, name: str = "script") -> Job:
        """Start a bash script as root. With `strict`, any failing command ends it."""
        self._jobs += 1
        path = f"jobs/{self._jobs}"
        (self.share / path).write_bytes(script.encode() if isinstance(script, str) else script)
        flags = ["-eu", "-o", "pipefail"] if strict else []
        job = Job(f"the {self.name}'s {name}", self.share / f"{path}.out", self._watch,
                  lambda signal: self.run(f"kill -s {shlex.quote(signal)} -- -{pid}", check=False),
                  self.kernel.slowdown)
        pid = self._agent.execute("guest-exec", {
            "path": "setsid", "arg": ["sh", "/run/lab/lab-job", f"/lab/{path}", *flags]})["pid"]
        return job

    def run(self, script: str, timeout: float = 120, check: bool = True) -> Result:
        """Run a bash script to its end. With `check`, a status other than 0 raises."""
        return self.start(script).wait(timeout, check)

    def output(self, script: str, timeout: float = 120) -> str:
        return self.run(script, timeout).output.strip()

    # Devices

    @property
    def model(self) -> Model:
        if not self._model:
            raise LabError(f"the {self.name} has no model running")
        return self._model

    @property
    def ethernet_objects(self) -> Any:
        """What the model held with eth0 up, before mana_ib was first loaded."""
        return json.loads((self.share / "ethernet-objects.json").read_text())

    @contextlib.contextmanager
    def provoking_violations(self) -> Iterator[None]:
        """Let scripts run on after a violation. Any not taken by the end still fails the run."""
        self._allow_violations = True
        try:
            yield
        finally:
            self._allow_violations = False

    def qmp(self, command: str, **arguments: Any) -> Any:
        return self._monitor.execute(command, arguments)

    def set_link(self, up: bool) -> None:
        """Pull out, or put back, this guest's end of the cable."""
        if self.config.device == "mana":
            self.model.command(f"link {'up' if up else 'down'}")
        else:
            self.qmp("set_link", name="nic", up=up)

    def load_driver(self, driver: Driver) -> None:
        """Unload mana_ib if it is loaded, and load the one named."""
        self.run("[ ! -d /sys/module/mana_ib ] || rmmod mana_ib")
        self.driver = driver
        self._install_driver()
        self.run("modprobe mana_ib; wait-rdma")
        self.verify()

    def _install_driver(self) -> None:
        if self.config.device == "mana" and self.driver == "ours":
            build.driver(self.kernel, copy_to=self._modules / "updates")
        else:
            (self._modules / "updates/mana_ib.ko").unlink(missing_ok=True)
        if self.kernel.name == secureboot.KERNEL:
            secureboot.sign(self.kernel.headers, self._modules / "updates")
        self.index_modules()

    def index_modules(self) -> None:
        if not self.running:
            host.run("depmod", "-b", self.share, self.kernel.release)
            return
        # udev keeps the index mapped. If the host replaced it, the guest would go on using that
        # inode, with some pages of each version. So the guest renames the files itself.
        host.run("depmod", "-b", self.share, "-o", self.share / "index", self.kernel.release)
        self.run(f"mv /lab/index/lib/modules/*/* /lab/lib/modules/{self.kernel.release}")

    def _install_module(self, path: Path) -> None:
        """The two guests may run different kernels, and a module fits only one."""
        built_for = host.run("modinfo", "-F", "vermagic", path.resolve(),
                             failure=f"{path} is not a kernel module").partition(" ")[0]
        if built_for == self.kernel.release:
            shutil.copy(path, self._modules / "updates")
        else:
            host.say(f"the {self.name} does not get {path.name}, which is built for {built_for}: "
                     f"it runs {self.kernel.release}")

    # Life cycle

    def prepare(self) -> None:
        """Fill the share."""
        shutil.copytree(host.LAB / "guest", self.share / "bin")
        shutil.copytree(self.kernel.modules, self._modules, symlinks=True,
                        copy_function=_link_or_copy)
        for directory in (self.share / "jobs", self.share / "files", self._modules / "updates"):
            directory.mkdir()
        if not (self._modules / "build").is_symlink():
            (self._modules / "build").symlink_to(self.kernel.headers.resolve())
        for path in self.config.files:
            copy = shutil.copytree if path.is_dir() else shutil.copy
            copy(path, self.share / "files" / path.resolve().name)
        for path in self.config.modules:
            self._install_module(path)
        if self._azure:
            build.module(self.kernel, host.LAB / "netvsc", "netvsc_stand_in",
                         copy_to=self._modules / "updates")
        self._install_driver()

        settings = [f"export {name}={shlex.quote(value)}"
                    for name, value in self._environment.items()]
        settings += [f"device={self.config.device}", f"mtu={self._pair.mtu}",
                     f"azure={str(self._azure).lower()}", f"mac={self.mac}",
                     f"systemd={str(self._azure and self.config.systemd).lower()}",
                     f"services={str(self.config.services).lower()}",
                     f"set -- {shlex.join(map(str, self._shares))}"]
        (self.share / "settings").write_text("\n".join(settings) + "\n")

    def power_on(self) -> None:
        self._boots += 1
        (self.share / "booted").unlink(missing_ok=True)
        listen = self.name == "server"
        pcap = None
        if self._pair.pcap and not listen:
            pcap = "../link.pcap" if self._boots == 1 else f"../link-{self._boots}.pcap"
        argv = qemu.command(self.config, self.kernel, self._shares, self.mac, listen, pcap)
        if self.config.device == "mana":
            self._start_model(listen, pcap)
        self._qemu = Process(argv, self.directory / "qemu.log")

    def _start_model(self, listen: bool, pcap: str | None) -> None:
        options = [*([AZURE_LIMITS] if self._azure else []), *self.config.model]
        if self._pair.client.device == self._pair.server.device:
            # Otherwise each packet would run the risk of loss twice.
            options.insert(0, "impair=send")
        argv = ["../mana-model", "--listen" if listen else "--connect", qemu.LINK,
                "--mac", self.mac, *(["--pcap", pcap] if pcap else []),
                *(["--snaplen", "65535"] if self.config.whole_frames else []),
                *(["--clock", "clock.sock"] if self.config.clock else []),
                *(word for option in options for word in ("--set", option))]
        self._model = Model(self.name, self.directory, argv)
        self._model.wait_until_ready()

    def bring_up(self) -> Job:
        """Wait for the boot, and start to load the drivers."""
        wait_for((self.share / "booted").exists, f"the {self.name} to boot",
                 180 * self.kernel.slowdown, self._watch)
        self._monitor.execute("qmp_capabilities")
        return self.start(". /run/lab/bring-up", name="device set-up")

    def kill(self) -> None:
        """Cut the power. What the guest wrote outside /lab is gone."""
        self._agent.close()
        self._monitor.close()
        if self._qemu:
            self._qemu.stop()
        if self._model:
            self._model.stop()
        self._qemu = self._model = None
        for path in self.directory.glob("*.sock"):
            path.unlink()
        if self.name == "server":
            (self.directory / qemu.LINK).unlink(missing_ok=True)

    def restart(self) -> None:
        self.kill()
        self.power_on()
        self.bring_up().wait()
        self.verify()

    def reboot(self) -> None:
        """Have systemd reboot, which keeps the disk."""
        (self.share / "booted").unlink()
        self.qmp("set-action", reboot="reset")
        self.start("systemctl reboot")
        wait_for((self.share / "booted").exists, f"the {self.name} to reboot", 400, self._watch)
        self._agent.close()
        self._monitor.close()
        self.bring_up().wait()

    def clean_up(self) -> None:
        """Stop, and keep only what helps to understand the run."""
        self.kill()
        for name in ("lib", "bin", "files"):
            shutil.rmtree(self.share / name, ignore_errors=True)

    # Health

    @property
    def running(self) -> bool:
        return self._qemu is not None

    def check(self) -> None:
        """Raise if the logs or processes show a fault. This does not involve the guest."""
        if not self._qemu:
            return
        ending = self._qemu.ending()
        if line := console.complaint(self.console.new_lines()):
            if self._model and not ending:
                self._model.check(self._allow_violations)  # the likelier first cause
            time.sleep(2)  # for the rest of the report
            text = self.console.text()
            report = text[text.rfind("\n", 0, text.rfind(line)) + 1:].splitlines()[:80]
            raise LabError(f"kernel fault on the {self.name}: {line}", "\n".join(report))
        if ending:
            raise LabError(f"the {self.name} stopped: QEMU {ending}",
                           f"{self.console.tail()}\n{self._qemu.log.tail()}")
        if self._model:
            self._model.check(self._allow_violations)

    def verify(self) -> None:
        """Ask the guest, too: about its taint, lockdep, and which mana_ib it has loaded."""
        tainted, lockdep, loaded = self.output("exec sh /run/lab/lab-health").split()
        if self._model:
            self._model.counters()  # it has now logged whatever came before
        self.check()
        if reason := console.bad_taint(int(tainted)):
            raise LabError(f"kernel fault on the {self.name}: it is tainted by {reason}")
        if lockdep == "off":
            raise LabError(f"kernel fault on the {self.name}: lockdep has turned itself off")
        if loaded == "loaded" and self.config.device == "mana":
            tree = self._modules / "updates" if self.driver == "ours" else self.kernel.modules
            wanted = next(tree.rglob("mana_ib.ko"), None)
            build_id = (self.share / "mana_ib.id").read_bytes()
            if not wanted or not build_id or build_id not in wanted.read_bytes():
                raise LabError(f"wrong mana_ib on the {self.name}: "
                               f'the module loaded is not "{self.driver}"')
