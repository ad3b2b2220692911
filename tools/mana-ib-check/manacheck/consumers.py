# SPDX-License-Identifier: GPL-2.0
"""What each storage consumer needs of the kernel and of an adapter, with default settings."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from .adapters import NEWER_HOST, absence
from .kernel import Kernel
from .report import Adapter, Consumer, Problem, Verdict, all_of, any_of


@dataclass(frozen=True)
class Needs:
    modules: tuple[str, ...]
    # The least of each of the firmware's limits. A kernel QP gets one send SGE fewer.
    limits: dict[str, int]
    option: str | None = None
    # Parameters of the first module. With any other value it wants a key for all of memory.
    parameters: dict[str, str] = field(default_factory=dict)
    # What to do instead, if the driver refuses it where DMA goes through bounce buffers
    if_bounced: str | None = None


# Data goes to a server by the server's READs.
_CLIENT = {"max_inbound_reads": 1}
_SERVER = {"max_outbound_reads": 1}
_SMB = {"max_send_sge": 7, "max_qp_wr": 256}

NEEDS = {
    "nfs-client": Needs(("rpcrdma", "nfs"), {**_CLIENT, "max_send_sge": 4, "max_qp_wr": 40}),
    "nfs-server": Needs(("rpcrdma", "nfsd"), _SERVER),
    "iser-initiator": Needs(("ib_iser",), {**_CLIENT, "max_send_sge": 3, "max_qp_wr": 513}),
    "iser-target": Needs(("ib_isert",), {**_SERVER, "max_qp_wr": 139}),
    "nvme-host": Needs(("nvme_rdma",), {**_CLIENT, "max_qp_wr": 385},
                       parameters={"register_always": "Y"}),
    "nvme-target": Needs(("nvmet_rdma",), {**_SERVER, "max_recv_sge": 2}),
    "srp-initiator": Needs(("ib_srp",), {**_CLIENT, "max_qp_wr": 320},
                           parameters={"register_always": "Y", "never_register": "N"}),
    "srp-target": Needs(("ib_srpt",), {"max_outbound_reads": 4, "max_qp_wr": 128}),
    "rds": Needs(("rds_rdma",), {"max_recv_sge": 2}),
    "smb-client": Needs(("cifs",), {**_CLIENT, **_SMB}, "CONFIG_CIFS_SMB_DIRECT"),
    "smb-server": Needs(("ksmbd",), {**_SERVER, **_SMB}, "CONFIG_SMB_SERVER_SMBDIRECT"),
    "rnbd-client": Needs(("rnbd_client",), {"max_send_sge": 3}),
    "rnbd-server": Needs(("rnbd_server",), {},
                         if_bounced="Serve RNBD from another machine, or use NVMe-oF."),
    "smc-r": Needs(("smc",), {"max_send_sge": 3, "max_recv_sge": 2, "max_qp_wr": 48},
                   if_bounced="Nothing: its connections fall back to TCP."),
    "9p-client": Needs(("9pnet_rdma", "9p"), {"max_send_sge": 5, "max_recv_sge": 4}),
}

_OPTIONS = {
    "rpcrdma": "SUNRPC_XPRT_RDMA", "nfs": "NFS_FS", "nfsd": "NFSD", "ib_iser": "INFINIBAND_ISER",
    "ib_isert": "INFINIBAND_ISERT", "nvme_rdma": "NVME_RDMA", "nvmet_rdma": "NVME_TARGET_RDMA",
    "ib_srp": "INFINIBAND_SRP", "ib_srpt": "INFINIBAND_SRPT", "rds_rdma": "RDS_RDMA",
    "cifs": "CIFS", "ksmbd": "SMB_SERVER", "rnbd_client": "BLK_DEV_RNBD_CLIENT",
    "rnbd_server": "BLK_DEV_RNBD_SERVER", "smc": "SMC", "9pnet_rdma": "NET_9P_RDMA", "9p": "9P_FS",
}
_ANOTHER_KERNEL = ("No package adds it to this kernel: boot one that has it. Debian's cloud kernel "
                   "lacks much that its linux-image-amd64 has.")


def _missing(module: str, kernel: Kernel) -> Problem:
    option = f"CONFIG_{_OPTIONS[module]}"
    built = kernel.was_built_with(option)
    if built is False:
        return Problem("no_module", f"This kernel was built without {option}, and so has no "
                       f"{module} module.", _ANOTHER_KERNEL)
    return Problem("no_module", f"This kernel's {module} module is not installed." if built else
                   f"This kernel has no {module} module.",
                   "Install the distribution's package of extra modules" +
                   ("." if built else f" if it was built with {option}, or else another kernel."))


def _of_kernel(needs: Needs, kernel: Kernel) -> Iterator[Problem]:
    for module in needs.modules:
        present = kernel.has(module)
        if present is None:
            yield Problem("modules_unknown", "The kernel's list of modules cannot be read.",
                          "Run this outside any container, or run \"depmod\".", "unknown")
            return
        if not present:
            yield _missing(module, kernel)
            return

    built = kernel.was_built_with(needs.option) if needs.option else True
    if built is None:
        yield Problem("config_unknown", "The kernel's configuration cannot be read.",
                      f"Run this as root, or look for {needs.option} yourself.", "unknown")
    elif not built:
        yield Problem("not_configured", f"This kernel was built without {needs.option}.",
                      _ANOTHER_KERNEL)

    module = needs.modules[0]
    for name, wanted in needs.parameters.items():
        value = kernel.parameter(module, name)
        if value not in (None, wanted):
            yield Problem("module_parameter", f"With {name}={value}, {module} wants a remote key "
                          "for all of memory, which the driver does not give.",
                          f"Load {module} with {name}={wanted}, its default.")


def _of_adapter(needs: Needs, adapter: Adapter) -> Iterator[Problem]:
    yield from adapter.problems
    if adapter.firmware and adapter.firmware.bounce_buffers and needs.if_bounced:
        yield Problem("bounce_buffers", "DMA goes through bounce buffers, as in a confidential VM, "
                      "and this consumer cannot work with those.", needs.if_bounced)
    limits = adapter.firmware.limits if adapter.firmware else {}
    for name, least in needs.limits.items():
        if limits.get(name, least) < least:
            yield Problem("limit_too_low", f"The firmware's {name} is {limits[name]}, and "
                          f"must be at least {least}.", NEWER_HOST)


def _verdict(problems: list[Problem]) -> Verdict:
    return all_of(problem.verdict for problem in problems)


def judge(name: str, kernel: Kernel, adapters: list[Adapter], in_use: list[Problem]) -> Consumer:
    """One adapter that serves is enough. `in_use` is what is wrong with its present storage."""
    needs = NEEDS[name]
    each = [list(_of_adapter(needs, adapter)) for adapter in adapters] or [[absence(kernel)]]
    best = any_of(map(_verdict, each))
    problems = [problem for found in each if _verdict(found) == best for problem in found]
    problems += _of_kernel(needs, kernel)
    if _verdict(problems) != "no":
        problems += in_use
    return Consumer(name, _verdict(problems), list(dict.fromkeys(problems)))
