"""The pages in headless Chromium, on a real server with real agents."""

import re
import signal

import pytest
from playwright.sync_api import expect

from tests.integration.browser import link_for, refresh
from tests.integration.loopback import Loopback
from tests.integration.repair_rig import QUICK, AgentDouble, add_runner

MARKUP = "<img id=planted src=x onerror=alert(1)>\"'></td><script>alert(2)</script>{{ 6 * 7 }}"
POLICY = {**QUICK, "ladders": {"fan": ["mend"]}}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Loopback(tmp_path_factory.mktemp("web"), server={"repairs": POLICY}) as cluster:
        yield cluster


def test_a_link_signs_in_once_and_signing_out_ends_it(cluster, visit):
    link = cluster.nodemend("web").stdout.strip()
    page = visit(link)
    expect(page.locator("h1")).to_have_text("All 2 nodes are ready")
    page.get_by_role("button", name="Sign out").click()
    expect(page.locator("h1")).to_have_text("Sign in with a link")
    page.goto(link)
    expect(page.get_by_role("alert")).to_contain_text("has been used")
    assert page.goto("/nodes/n1").status == 401


def test_a_fault_appears_and_heals_with_no_reload_and_its_markup_stays_text(cluster, visit):
    page, sick = visit(link_for(cluster.api)), cluster.root / "sick"
    page.evaluate("window.untouched = true")
    sick.write_text(MARKUP)
    cluster.write_check("n2", "fan", f"cat {sick} 2>/dev/null && exit 2; echo 'well | CPU_celsius=61 Fan_rpm=4200'")
    tile = page.locator(".tile", has_text="n2")
    expect(tile).to_contain_text("gated")
    expect(tile).to_have_attribute("title", f"fan: {MARKUP}")
    expect(page.locator("#mending")).to_contain_text(MARKUP)
    other = page.context.new_page()
    for path in ("/", "/nodes", "/nodes/n2", "/repairs", "/events"):
        other.goto(path)
        assert MARKUP in other.inner_text("main"), path
        assert other.locator("#planted, main script").count() == 0, path
    other.close()

    add_runner(cluster, POLICY, {"mend": [{"name": "Mend <b>it</b>", "raw": f"rm {sick}"}]})
    expect(page.locator("h1")).to_have_text("All 2 nodes are ready")
    expect(page.locator(".events")).to_contain_text("mend repaired fan")
    assert page.evaluate("window.untouched")

    tile.click()
    expect(page.locator("#story li b")).to_contain_text(["Passed", "Repaired", "Fault"])
    expect(page.locator("figcaption", has_text="Hottest sensor")).to_contain_text("61 °C")
    page.locator(".chart.fan svg").hover()
    expect(page.locator("#tip")).to_contain_text("4,200 RPM")
    page.get_by_role("link", name="mend for fan").click()
    expect(page.locator(".terminal")).to_contain_text("TASK [Mend <b>it</b>]")
    page.goto("/report")
    expect(page.locator(".stat", has_text="Faults")).to_contain_text("1 repaired by playbook, 0 open")


def test_an_operator_drains_and_resumes_a_node(cluster, visit):
    page = visit(link_for(cluster.as_user("olga", 2001, operator=True)))
    page.get_by_label("Find a node or a job").fill("n1")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Drain").click()
    page.get_by_label("Reason").fill(MARKUP)
    refresh(page)
    page.keyboard.press("Enter")
    expect(page.locator(".callout")).to_contain_text(f"{MARKUP} Drained by olga")
    assert (cluster.node("n1")["state"], cluster.node("n1")["reason"]) == ("drained", MARKUP)
    page.get_by_role("button", name="Resume").click()
    expect(page.locator("h1 .badge")).to_have_text("ready")


def test_a_job_shows_its_reason_its_output_and_its_timeline_and_is_cancelled(cluster, visit):
    (cluster.work / "words").write_text(f"\x1b[31m{MARKUP}\x1b[0m\n10%\r100%\n")
    number = cluster.submit("cat words; sleep 600", name=MARKUP, exclusive=True, nodelist="n1")
    cluster.wait_for_output(number, "100%")
    waiting = cluster.submit("true", nodelist="n1")
    page = visit(link_for(cluster.api))
    page.get_by_role("link", name="Jobs").click()
    expect(page.locator("tr", has_text="pending")).to_contain_text("waiting for 1 slot to come free")
    expect(page.locator("tr", has_text="running")).to_contain_text(MARKUP[:30])
    page.get_by_role("link", name=str(number), exact=True).click()
    expect(page.locator("h1")).to_contain_text(MARKUP)
    assert page.text_content(".terminal") == f"{MARKUP}\n100%\n"
    assert page.locator("#planted, main script").count() == 0

    page.get_by_role("button", name="Cancel job").click()
    page.locator("dialog").get_by_role("button", name="Cancel job").click()
    cluster.wait_for_job(waiting)
    refresh(page)
    expect(page.locator("#story li b")).to_have_text(["Submitted", "Started", "Cancelled"])


def test_a_user_cannot_act_as_an_operator_or_see_the_jobs_of_others(cluster, visit):
    number = cluster.submit("echo private", name="secret-project")
    cluster.wait_for_job(number)
    page = visit(link_for(cluster.as_user("alice", 2002)))
    page.goto("/nodes/n1")
    assert page.locator("main button").count() == 0
    refusal = page.evaluate("post('/v1/nodes/drain', {nodes: 'n1', reason: 'mine'}).catch(error => error.message)")
    assert "for operator callers only" in refusal
    assert cluster.node("n1")["state"] == "ready"
    for path, status in ((f"/jobs/{number}", 403), ("/jobs?user=root", 403), ("/repairs/1", 403), ("/jobs?all=1", 200)):
        assert page.goto(path).status == status
        assert not re.search("private|secret-project", page.content())


def test_on_a_phone_the_reasons_need_no_sideways_scrolling(cluster, visit):
    cluster.wait_for_job(cluster.submit("exit 3", name="a-name-of-some-length"), "failed")
    page = visit(link_for(cluster.api))
    page.set_viewport_size({"width": 360, "height": 2000})
    for path in ("/", "/jobs?state=failed", "/events"):
        page.goto(path)
        expect(page.get_by_text("it exited with status 3")).to_be_in_viewport(ratio=1)


def test_a_large_map_leads_to_its_nodes_and_a_wall_says_when_the_server_is_gone(make_loopback, visit):
    cluster = make_loopback(nodes=())
    cluster.grant({f"d{number}": ["compute"] for number in range(2000)})
    AgentDouble(cluster, "d0").report(MARKUP)
    page = visit(cluster.nodemend("web", "--wall").stdout.strip())
    expect(page.locator("#concerns")).to_contain_text("1,999 nodes without an agent")
    page.locator("canvas").hover(position={"x": 3, "y": 3})
    expect(page.locator("#tip")).to_contain_text(f"d0: gated {MARKUP}")
    page.locator("canvas").click(position={"x": 3, "y": 3})
    expect(page.locator("h1")).to_contain_text("d0")

    cluster.stop("server", signal.SIGKILL)
    refresh(page)
    expect(page.locator("#stale")).to_be_visible()
    cluster.start("server")
    expect(page.locator("#stale")).to_be_hidden()
    expect(page.locator("h1")).to_contain_text("d0")
