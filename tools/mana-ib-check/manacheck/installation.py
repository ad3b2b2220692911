# SPDX-License-Identifier: GPL-2.0
"""Why the loaded mana_ib is not the one that it should be, and what to do about that."""

from __future__ import annotations

import re
from collections.abc import Iterator

from .kernel import Kernel, read
from .report import Driver, Problem

# "modprobe -r" would take mana.ko too, and the Ethernet interface with it.
RELOAD = "\"rmmod mana_ib && modprobe mana_ib\""
# This keeps NVMe disks even under an old module, but does nothing if the same one is running.
SWITCH = "\"mana-ib-reload\""

_BLACKLISTED = re.compile(r"^\s*(blacklist|install)\s+mana[-_]ib\b", re.MULTILINE)


def _blacklist(kernel: Kernel) -> str | None:
    """Where mana_ib is kept from loading by itself"""
    for directory in ("etc", "run", "usr/lib", "lib"):
        for path in sorted(kernel.root.glob(f"{directory}/modprobe.d/*.conf")):
            if _BLACKLISTED.search(read(path) or ""):
                return f"/{path.relative_to(kernel.root)}"
    if re.search(r"[._]blacklist=\S*\bmana[-_]ib\b", read(kernel.root / "proc/cmdline") or ""):
        return "the kernel's command line"
    return None


def _how_to_install(kernel: Kernel) -> str:
    release = kernel.release
    file = kernel.file_of("mana_ib")
    if file and not file.startswith("kernel/"):
        return (f"/lib/modules/{release}/{file} is not this driver: an old DKMS puts the kernel's "
                "own module back there. Move it to kernel/drivers/infiniband/hw/mana, run "
                "\"depmod\", and install this driver again.")
    for path in sorted(kernel.root.glob("var/lib/dkms/mana-ib/*/source")):
        headers = ("" if (kernel.root / "lib/modules" / release / "build/Makefile").exists() else
                   "Its headers are missing: install them. ")
        return (f"DKMS has this driver, but has skipped this kernel. {headers}Run \"dkms install "
                f"mana-ib/{path.parent.name} -k {release}\", which says why if it cannot.")
    if any(kernel.root.glob("lib/modules/*/updates/mana-ib/mana_ib.ko*")):
        return ("This driver is installed, but modprobe does not find it for this kernel. Run "
                "\"make && sudo make install\" again; its DKMS package would follow upgrades.")
    return "Install this driver with \"make && sudo make install\", or its DKMS package."


def _about_signatures(kernel: Kernel) -> str:
    if not kernel.wants_signatures():
        return ""
    unsigned = ", and the installed one is not" * (
        "version" in kernel.installed_info and "sig_id" not in kernel.installed_info)
    only = f" This kernel loads only signed modules{unsigned}."
    if kernel.has_secure_boot() is not False:
        return f"{only} Sign it with a key whose certificate is in UEFI's db, or is enrolled."
    option = "lockdown" if kernel.is_locked_down() else "module.sig_enforce"
    return (f"{only} With Secure Boot off it ignores enrolled keys, so signing does not help: "
            f"take \"{option}\" off the kernel's command line, or turn Secure Boot on and sign.")


def drift(kernel: Kernel, driver: Driver) -> Iterator[Problem]:
    """For a machine on which this driver is loaded: would modprobe load the same?"""
    info = kernel.installed_info
    if driver.installed == "ours" and info:
        source = read(kernel.root / "sys/module/mana_ib/srcversion")
        if (driver.installed_version, info.get("srcversion")) != (driver.version, source):
            other = ("another build of it" if driver.installed_version == driver.version else
                     f"version {driver.installed_version}")
            yield Problem("version_differs", f"Version {driver.version} of mana_ib is loaded, but "
                          f"{other} is installed, so what is running may lack what is promised.",
                          f"Run {SWITCH}, or reboot.", "unknown")
    elif driver.installed != "ours" and kernel.lists_modules:
        yield Problem("driver_not_installed", "This driver is loaded, but is not what modprobe "
                      "would load, so storage will not come back after a reboot.",
                      _how_to_install(kernel), "yes")


def problem(kernel: Kernel, driver: Driver) -> Problem:
    """For a machine on which no mana_ib is loaded, or another"""
    if kernel.has_foreign_core():
        return Problem("foreign_rdma_core", "The kernel's ib_core has been replaced, as by "
                       "DOCA-OFED or MLNX_OFED, and this driver cannot use that one.",
                       "Use an image without OFED, or uninstall it.")

    blacklist = _blacklist(kernel)
    install = "" if driver.installed == "ours" else f"{_how_to_install(kernel)} "
    if driver.loaded == "none" and blacklist:
        return Problem("driver_not_loaded", f"mana_ib is not loaded: {blacklist} blacklists it, as "
                       "on some HPC images.", f"{install}Take it off that list, and run "
                       "\"modprobe mana_ib\". MPI then needs UCX_TLS=self,sm,tcp.")
    if driver.loaded == "none":
        return Problem("driver_not_loaded", "mana_ib is not loaded.",
                       f"{install}Run \"modprobe mana_ib\".{_about_signatures(kernel)}")

    if driver.installed == "built_in":
        remedy = "It is built into this kernel. Boot one that has it as a module."
    elif driver.installed == "ours":
        remedy = (f"This driver is installed: run {SWITCH}. If the other comes back at boot, "
                  f"rebuild the initramfs.{_about_signatures(kernel)}")
    else:
        remedy = f"{install}Then run {SWITCH}.{_about_signatures(kernel)}"
    return Problem("in_tree_driver", "The loaded mana_ib is the kernel's own, which has no RC "
                   "queue pairs or fast registration for kernel consumers.", remedy)
