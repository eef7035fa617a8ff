"""The metrics, the alert rules and the dashboard under Prometheus, and the report of a real server."""

import contextlib
import json
import re
import shutil
import subprocess
from pathlib import Path
from urllib.parse import quote
from urllib.request import urlopen

import pytest
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import Refused

from tests.integration.loopback import free_port
from tests.integration.repair_rig import agent_doubles
from tests.needs import need
from tests.waiting import wait_for

HERE = Path(__file__).parent
SHIPPED = HERE.parents[1] / "files/server/monitoring"


def promtool(*arguments, input=None):
    done = subprocess.run([need("promtool"), *arguments], input=input, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def scrape(cluster):
    return cluster.api.send("GET", "/metrics").decode()


def dashboard_queries(instance):
    """By their panels' titles."""
    text = (SHIPPED / "dashboard.json").read_text().replace("$instance", instance).replace("$__range", "24h")
    return {panel["title"]: [target["expr"] for target in panel["targets"]] for panel in json.loads(text)["panels"]}


def test_the_rules_fire_on_lasting_trouble_only():
    promtool("check", "rules", "--lint-fatal", SHIPPED / "alerts.yml")
    promtool("test", "rules", HERE / "alerts_test.yml")


@contextlib.contextmanager
def prometheus_as_in_the_guide(cluster, directory):
    """Yields a function that asks it. Only the server's address and the interval differ from the guide."""
    guide = (HERE.parents[1] / "docs/monitoring.md").read_text()
    config = re.search(r"(?s)```yaml\n(.*?)```", guide)[1].replace("head:7411", f"127.0.0.1:{cluster.port}")
    (directory / "prometheus.yml").write_text(f"{config}global: {{scrape_interval: 1s}}\n")
    (directory / "nodemend.token").write_text(cluster.nodemend("token", "create").stdout)
    shutil.copy(cluster.ca, directory / "ca.crt")
    shutil.copy(SHIPPED / "alerts.yml", directory)
    address = f"127.0.0.1:{free_port()}"

    def ask(query):
        with contextlib.suppress(OSError), urlopen(f"http://{address}/api/v1/query?query={quote(query)}") as answer:
            return [float(each["value"][1]) for each in json.load(answer)["data"]["result"]]

    command = [need("prometheus"), "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    with subprocess.Popen([*command, f"--web.listen-address={address}"], cwd=directory) as process:
        try:
            yield ask
        finally:
            process.kill()


def test_prometheus_set_up_as_in_the_guide_has_data_for_every_panel(make_loopback, tmp_path):
    cluster = make_loopback(nodes=("n1",))
    agent_doubles(cluster, 3)[0].report("fan")
    cluster.write_check("n1", "sensors", "echo 'warm | CPU_celsius=71.5 power_watts=300 load=2'; exit 1")
    with prometheus_as_in_the_guide(cluster, tmp_path) as ask:
        panels = dashboard_queries(f"127.0.0.1:{cluster.port}")
        for title, queries in panels.items():
            wait_for(lambda queries=queries: all(map(ask, queries)), f"data for {title}")
        shown = {title: ask(queries[0]) for title, queries in panels.items()}
    wanted = {"Nodes ready": [3], "Availability": [0.75], "Open faults": [1], "Hottest sensor": [71.5], "Power": [300]}
    assert {title: shown[title] for title in wanted} == wanted


def test_the_metrics_follow_the_cluster_and_have_all_that_the_rules_and_the_dashboard_ask_for(make_loopback):
    cluster = make_loopback(nodes=("n1",))
    agent_doubles(cluster, 4)[0].report('a"b\\c\nd')
    cluster.write_check("n1", "sensors", "echo 'warm | CPU_celsius=71.5 power_watts=300'; exit 1")
    cluster.wait_for_job(cluster.submit("exit 3"), "failed")
    wait_for(lambda: 'nodemend_node_warning{check="sensors",node="n1"} 1.0' in scrape(cluster), "the warning")

    text = scrape(cluster)
    promtool("check", "metrics", input=text)
    assert set(text.splitlines()) >= {
        'nodemend_nodes{state="ready"} 4.0',
        'nodemend_node_state{node="d0",state="gated"} 1.0',
        r'nodemend_node_fault{fault="a\"b\\c\\nd",node="d0"} 1.0',
        'nodemend_node_temperature_celsius{node="n1"} 71.5',
        'nodemend_jobs_ended_total{state="failed"} 1.0',
        'nodemend_jobs_ended_total{state="completed"} 0.0',
        "nodemend_faults_total 1.0",
    }
    asked = (SHIPPED / "alerts.yml").read_text() + str(dashboard_queries(""))
    assert set(re.findall(r"nodemend_\w+", asked)) <= set(re.findall(r"# TYPE (\w+)", text))
    for kinds in re.findall(r'kind=~?"([\w|]+)"', asked):
        assert all(f'{{kind="{kind}"}}' in text for kind in kinds.split("|"))


def test_only_what_will_not_mend_itself_needs_a_person(make_loopback):
    cluster = make_loopback(nodes=(), server={"repairs": {"delay": 0, "verify": 0, "breaker_nodes": 50}})
    doubles = agent_doubles(cluster, 9)

    def expect(**wanted):
        def seen():
            found = re.findall(r'nodemend_concerns\{kind="(\w+)"\} ([1-9])', scrape(cluster))
            assert {kind: int(count) for kind, count in found} == wanted
            return True

        wait_for(seen, "the concerns")
        assert f"{sum(wanted.values())} thing".encode() in cluster.api.send("GET", "/")

    doubles[0].report("disk")
    for double in doubles[1:3]:
        double.report("no_playbook_for_this")
    expect(held=1)
    cluster.api.post("/v1/nodes/drain", {"nodes": "d[1-2]", "reason": "in hand"})
    cluster.api.post("/v1/remediation/pause")
    doubles[3].report(leaving=True)
    expect(absent=1, paused=1)
    doubles[4].report("disk", observing=True)
    doubles[5].report("disk")
    expect(storm=1, observed=1, absent=1, paused=1)


def test_the_report_ties_a_warning_to_what_followed_and_outlives_the_server(make_loopback):
    cluster = make_loopback()
    cluster.write_check("n2", "errors", "echo 'corrected errors | DIMM_celsius=85'; exit 1")
    wait_for(lambda: any(check["name"] == "errors" for check in cluster.node("n2")["checks"]), "the warning")
    for node, status in (("n2", 1), ("n2", 1), ("n2", 0), ("n1", 1), ("n1", 0), ("n1", 0), ("n1", 0)):
        cluster.wait_for_job(cluster.submit(f"exit {status}", nodelist=node), "failed" if status else "completed")
    for status, state in ((2, "gated"), (0, "ready"), (2, "gated")):
        cluster.write_check("n2", "dimm", f"echo seen; exit {status}")
        cluster.wait_for_node("n2", state)
    cluster.stop("server")
    cluster.start("server")

    report = cluster.api.get("/v1/report")
    assert [(each["fault"], each["count"], each["open"]) for each in report["faults"]] == [("dimm", 2, 1)]
    assert [(each["node"], each["count"]) for each in report["offenders"]] == [("n2", 2)]
    assert 0 < report["availability"]["share"] < 1
    before_faults, before_jobs = (
        {e["sign"]: e for e in report[key]} for key in ("before_faults", "before_failed_jobs")
    )
    for sign in ("warning: errors", "temperature over 80 °C"):
        assert [before_faults[sign][key] for key in ("cases", "base_cases", "faults")] == [2, 0, ["dimm"]]
        assert [before_jobs[sign][key] for key in ("cases", "exposure", "base_cases", "base_exposure")] == [2, 3, 1, 4]
    assert re.search(r"warning: errors +2 +3 +67 +25 +2.7x\n", cluster.nodemend("report").stdout)
    assert 85 in cluster.api.get("/v1/nodes/n2/history", span="7d")["gauges"]["temperature"]
    with pytest.raises(Refused, match="days"):
        cluster.api.get("/v1/report", days=367)
