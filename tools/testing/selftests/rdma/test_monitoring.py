# SPDX-License-Identifier: GPL-2.0
"""The timer, the metrics and the alert rules, with Debian's node_exporter and promtool."""

import contextlib
import http.client
import json
import re
import subprocess

import pytest
import yaml

from checking import COMMAND, install
from manalab import archive, host
from manalab.consumers import Nfs, Nvme
from manalab.errors import Unavailable
from manual import commands
from servicing import REMOVALS, await_return, retire
from storage import await_true

pytestmark = pytest.mark.full

SHIPPED = host.CHECKOUT / "tools/mana-ib-check/monitoring"
RULES = {rule["alert"]: rule
         for rule in yaml.safe_load((SHIPPED / "alerts.yml").read_text())["groups"][0]["rules"]}
TEXTFILE = "/var/lib/prometheus/node-exporter/mana_ib.prom"

SHARE = 'consumer="nfs-client",name="/mnt/share"'
UP = f'mana_ib_storage_up{{{SHARE},transport="rdma"}}'
# Series of one sample a minute, and the alerts that fire after so many minutes
SCENES = {
    "servicing": ({UP: "1 0 0 1x30", "mana_ib_healthy": "1 0 0 1x30",
                   'mana_ib_problem{code="adapter_away",verdict="no"}': "_ 1 1 stale",
                   "mana_ib_removals_pending": "0 1 0x30", "mana_ib_removals_total": "0 1x30",
                   "mana_ib_firmware_up": "1 0 1x30"}, dict.fromkeys(range(20), [])),
    "down": ({UP: "1 0x9 1x9", "mana_ib_healthy": "1 0x9 1x9"},
             {3: [], 4: ["StorageDown"], 11: []}),
    "on_tcp": ({UP: "1 stale", f'mana_ib_storage_up{{{SHARE},transport="tcp"}}': "_ 0x20",
                f'mana_ib_storage_problem{{{SHARE},code="on_tcp"}}': "_ 1x20",
                "mana_ib_healthy": "1 0x20"}, {5: [], 15: ["StorageOnTcp"]}),
    "gone": ({UP: "1 stale", "mana_ib_healthy": "1x90"}, {5: [], 6: ["StorageGone"], 70: []}),
    "machine_off": ({UP: "1 stale", "mana_ib_healthy": "1 stale"}, {15: []}),
    "adapter": ({'mana_ib_problem{code="link_down",verdict="no"}': "1x20",
                 'mana_ib_problem{code="gid_table_full",verdict="yes"}': "1x20"},
                {9: [], 10: ["AdapterProblem"]}),
    "upgrade": ({'mana_ib_problem{code="version_differs",verdict="unknown"}': "1x400"},
                {300: [], 360: ["ModuleDiffers"]}),
    "stuck": ({"mana_ib_removals_pending": "1x9"}, {4: [], 5: ["RemovalStuck"]}),
    "removals": ({"mana_ib_removals_total": "0x60 1 2 3x9 4x9"},
                 {70: [], 75: ["FrequentRemovals"]}),
    "firmware": ({"mana_ib_firmware_up": "0x9"}, {4: [], 5: ["FirmwareSilent"]}),
    "mrs": ({"mana_ib_mrs": "90x20 91x20", "mana_ib_max_mrs": "100x40"},
            {20: [], 35: ["MrsRunningOut"]}),
    "stale": ({f'node_textfile_mtime_seconds{{file="{TEXTFILE}"}}': "0+60x20 1200x20",
               'node_textfile_mtime_seconds{file="/other.prom"}': "0x40"},
              {20: [], 35: ["MetricsStale"]}),
}


def download(top):
    for suite in archive.suites(["trixie"]):
        return suite.unpack(["promtool", "prometheus-node-exporter"], top)
    raise Unavailable("the mirror has no trixie")


@pytest.fixture(scope="module")
def programs():
    """Unpacked beside the lab root, which most runs would otherwise carry for nothing"""
    try:
        return host.cached("prometheus-trixie", download) / "usr/bin"
    except Unavailable as error:
        pytest.skip(f"Prometheus's tools cannot be downloaded: {error.cause}")


def test_rules_are_valid_and_each_has_a_scene(programs):
    host.run(programs / "promtool", "check", "rules", "--lint-fatal", SHIPPED / "alerts.yml")
    assert {f"ManaIb{name}" for _, moments in SCENES.values() for names in moments.values()
            for name in names} == set(RULES)


@pytest.mark.parametrize("series, moments", SCENES.values(), ids=SCENES)
def test_alerts_that_fire(programs, tmp_path, series, moments):
    (tmp_path / "test.yml").write_text(json.dumps({
        "rule_files": [str(SHIPPED / "alerts.yml")],
        "tests": [{
            "interval": "1m",
            "input_series": [{"series": name, "values": values} for name, values in series.items()],
            "promql_expr_test": [{
                "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
                "eval_time": f"{minute}m",
                "exp_samples": [{"labels": f'{{alertname="ManaIb{name}"}}', "value": 1}
                                for name in names]} for minute, names in moments.items()]}]}))
    done = subprocess.run([programs / "promtool", "test", "rules", tmp_path / "test.yml"],
                          capture_output=True, text=True)
    assert not done.returncode, done.stdout + done.stderr


@contextlib.contextmanager
def node_exporter(programs, directory):
    """Yields a function that scrapes it."""
    def scrape():
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, 60)) as connection:
            connection.request("GET", "/metrics")
            lines = connection.getresponse().read().decode().splitlines()
        return {line.rpartition(" ")[0]: float(line.rpartition(" ")[2])
                for line in lines if not line.startswith("#")}

    with subprocess.Popen([programs / "prometheus-node-exporter", "--collector.disable-defaults",
                           "--collector.textfile", f"--collector.textfile.directory={directory}",
                           "--web.listen-address=127.0.0.1:0"],
                          stderr=subprocess.PIPE, text=True) as server:
        try:
            port = next(int(found[1]) for line in server.stderr
                        if (found := re.search(r"Listening on.*127\.0\.0\.1:(\d+)", line)))
            yield scrape
        finally:
            server.terminate()


@pytest.mark.lab(kernel="6.17", azure=True, systemd=True)
def test_timer_tells_node_exporter_of_servicing(programs, pair, tmp_path):
    guest = install(pair.client)
    nfs = Nfs(guest, pair.server)
    for consumer in (nfs, Nvme(guest, pair.server)):
        consumer.serve()
        consumer.connect()
    guest.run(f"""
        install {COMMAND} /usr/local/bin
        install -D -m 644 -t /usr/local/lib/systemd/system {SHIPPED}/mana-ib-metrics.*
        install -d -o nobody {TEXTFILE.rpartition("/")[0]}
        systemctl daemon-reload
        systemd-analyze verify --man=no --recursive-errors=no mana-ib-metrics.{{timer,service}}
    """)
    assert guest.run("systemctl is-enabled mana-ib-metrics.timer", check=False).status
    guest.run(commands("monitoring")["timer"])

    def written():
        return guest.output(f"cat {TEXTFILE} 2>/dev/null || :")

    def await_metrics(wanted):
        """Only the timer writes them."""
        lines = {f"mana_ib_{name} {value}" for name, value in wanted.items()}
        text = ""

        def arrived():
            nonlocal text
            text = written() + "\n"
            return lines <= set(text.splitlines())

        await_true(guest, arrived, f"the metrics {wanted}", 150)
        host.run(programs / "promtool", "check", "metrics", stdin=text.encode())
        (tmp_path / "mana_ib.prom").write_text(text)
        found = scrape()
        assert found["node_textfile_scrape_error"] == 0
        assert {name: found[f"mana_ib_{name}"] for name in wanted} == wanted
        return found

    disk = 'storage_up{consumer="nvme-host",name="nvme0",transport="rdma"}'
    port, queues = 'port_up{interface="eth0"}', 'connections{consumer="nvme-host"}'
    with node_exporter(programs, tmp_path) as scrape:
        before = await_metrics({"healthy": 1, disk: 1, port: 1, queues: 3, "removals_total": 0})
        assert (0 < before['mana_ib_mrs{interface="eth0"}'] <
                before['mana_ib_max_mrs{interface="eth0"}'])

        with REMOVALS["pci"](guest):
            away = await_metrics({"healthy": 0, disk: 0, port: 0, queues: 0, "removals_total": 1})
        await_return(guest)
        nfs.read(4096)
        after = await_metrics({"healthy": 1, disk: 1, port: 1, queues: 3, "removals_total": 1})

    assert set(after) == set(before)
    known = {name.partition("{")[0] for name in (*before, *away)}
    assert {name for rule in RULES.values()
            for name in re.findall(r"\b(?:mana_ib|node)_\w+", rule["expr"])} <= known
    assert guest.output("journalctl --quiet -u mana-ib-metrics.service") == ""

    reserved = sum(mr.get("drv_max_pages", 0)
                   for mr in json.loads(guest.output("rdma -j -dd resource show mr")))
    assert after['mana_ib_fast_mr_pages{interface="eth0"}'] == reserved > 0
    retire(pair)
