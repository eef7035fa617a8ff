"""What the pages say when things go wrong or are not known, in headless Chromium on a real server."""

import os
import re
import signal

import pytest
from playwright.sync_api import expect

from tests.integration.browser import link_for, refresh
from tests.integration.loopback import Loopback
from tests.integration.repair_rig import QUICK, RunnerDouble, add_runner, agent_doubles, wait_for_status
from tests.waiting import wait_for

POLICY = {**QUICK, "ladders": {"chatty": ["chatter"], "fan": ["mend"]}}
FAN = {"name": "fan", "status": "pass", "message": "it turns", "measurements": {"Fan_rpm": 4200}}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Two real agents."""
    with Loopback(tmp_path_factory.mktemp("real"), server={"repairs": POLICY}) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def _staged(tmp_path_factory):
    settings = {"repairs": {**POLICY, "attempts": 1, "verify": 0}, "heartbeat": {"grace": 3600}}
    with Loopback(tmp_path_factory.mktemp("staged"), nodes=(), server=settings) as cluster:
        cluster.doubles = agent_doubles(cluster, 12)
        yield cluster


@pytest.fixture
def staged(_staged):
    """Twelve doubles, which are well and undrained at the start of each test."""
    yield _staged
    for double in _staged.doubles:
        double.report()
    _staged.api.post("/v1/nodes/resume", {"nodes": "d[0-11]"})
    _staged.api.post("/v1/remediation/resume")


@pytest.fixture
def look(visit):
    def look(cluster, path, client=None):
        return visit(link_for(client or cluster.api), path)

    return look


def shows(page, selector, text, meanwhile=lambda: None):
    def shown():
        meanwhile()
        refresh(page)
        assert text in " ".join(page.inner_text(selector).split())
        return True

    wait_for(shown, f"{selector} to show {text!r}")


def test_the_report_counts_jobs_that_failed_to_start_timed_out_or_failed_before_a_kill(make_loopback, look):
    cluster = make_loopback(nodes=("n1",))
    cluster.wait_for_job(cluster.submit("true"))
    cluster.wait_for_job(cluster.submit("true", directory="/nonexistent"), "failed")
    cluster.wait_for_job(cluster.submit("sleep 60", time_limit=0.1), "timeout")
    cluster.wait_for_job(cluster.submit("false"), "failed")
    cluster.stop("server", signal.SIGKILL)
    cluster.start("server")
    page = look(cluster, "/report")
    expect(page.locator(".stat", has_text="Failed attempts")).to_contain_text("3 of 4", use_inner_text=True)
    expect(page.locator("#by-user tr").last.locator("td")).to_contain_text([cluster.job(1)["user"], "4", "3"])
    expect(page.locator(".stat", has_text="Useful work")).to_contain_text("%")
    assert "4, of which 3 failed" in cluster.nodemend("report").stdout


def test_an_array_shows_all_its_tasks_and_can_be_cancelled_after_its_first_has_completed(cluster, look):
    number = cluster.submit("case $SLURM_ARRAY_TASK_ID in 1) ;; 2) exit 7 ;; *) sleep 600 ;; esac", array=[1, 2, 3, 4])
    page = look(cluster, f"/jobs/{number}")
    shows(page, "main", "1 completed 1 failed 2 running")
    assert page.locator("h1 .good").count() == 0
    expect(page.locator("#failed")).to_contain_text("it exited with status 7")
    assert "1 completed, 1 failed, 2 running" in cluster.nodemend("job", number).stdout

    page.goto(f"/jobs/{number}_3")
    page.get_by_role("button", name="Cancel job").click()
    page.locator("dialog").get_by_role("button", name="Cancel job").click()
    cluster.wait_for_job(number + 2, "cancelled")
    assert cluster.job(number + 3)["state"] == "running"
    page.goto(f"/jobs/{number}")
    page.get_by_role("button", name="Cancel array").click()
    page.locator("dialog").get_by_role("button", name="Cancel array").click()
    shows(page, "#tasks", "1 completed 1 failed 2 cancelled")
    page.get_by_role("link", name="1 completed").click()
    page.get_by_role("link", name=str(number), exact=True).click()
    expect(page.locator("h1")).to_contain_text(f"Job {number}")


def test_a_job_cancelled_on_a_silent_node_may_still_run_until_the_node_has_stopped_it(make_loopback, look):
    cluster = make_loopback(nodes=(), server={"heartbeat": {"interval": 0.2, "grace": 2.5}})
    (double,) = agent_doubles(cluster, 1)
    double.report(capacity={"slots": 1})
    number = cluster.submit("sleep 600")

    def started():
        double.report(capacity={"slots": 1})
        return (
            double.orders(known=[f"{number}.1"] * bool(cluster.job(number)["nodes"])) and cluster.job(number)["started"]
        )

    wait_for(started, "the job to start")
    cluster.wait_for_node("d0", "down")
    page = look(cluster, f"/jobs/{number}")
    page.get_by_role("button", name="Cancel job").click()
    page.locator("dialog").get_by_role("button", name="Cancel job").click()
    shows(page, ".callout", "it may still run on d0")
    assert cluster.node("d0")["strays"] == [number]
    assert "stopped" not in page.inner_text("#attempts")
    double.orders(known=[f"{number}.1"])
    assert cluster.job(number)["may_run_on"] == ["d0"]
    double.orders()
    refresh(page)
    assert "may still run" not in page.inner_text("main")


def test_the_owner_sees_the_end_of_a_jobs_own_files_and_an_operator_only_where_they_are(cluster, look):
    number = int(cluster.nodemend("submit", "--error", "e.txt", "--", "sh", "-c", "echo hi >&2").stdout)
    cluster.wait_for_job(number)
    page = look(cluster, f"/jobs/{number}")
    shows(page, "#output", f"Errors go to {cluster.work}/e.txt. hi")
    assert f"its errors go to {cluster.work}/e.txt" in cluster.nodemend("logs", number).stderr

    (cluster.work / "batch.sh").write_text("#!/bin/sh\n#SBATCH -J batch\nseq 100000; echo the end\nsleep 600\n")
    number = int(cluster.nodemend("submit", "batch.sh").stdout)
    page.goto(f"/jobs/{number}")
    shows(page, "#output", "99999 100000 the end")
    other = look(cluster, f"/jobs/{number}", cluster.as_user("olga", 2001, operator=True))
    assert f"{cluster.work}/slurm-{number}.out" in other.inner_text("#output")
    assert "100000" not in other.content()
    cluster.nodemend("cancel", number)


def test_a_wide_job_names_the_node_whose_part_failed(cluster, look):
    number = cluster.submit("srun sh -c 'test $NODEMEND_NODE != n2 || exit 3'", nodes=2)
    assert cluster.wait_for_job(number, "failed")["nodes"] == ["n1", "n2"]
    page = look(cluster, f"/jobs/{number}")
    expect(page.locator(".callout")).to_have_text("n2: it exited with status 3")
    unknown = cluster.submit("exit 3", nodes=2)
    cluster.wait_for_job(unknown, "failed")
    assert [cluster.events(job=job, kind="job_failed")[0]["node"] for job in (number, unknown)] == ["n2", None]


@pytest.mark.parametrize("output", [None, "own.txt"])
def test_a_selection_and_the_text_stay_while_output_comes(cluster, look, output):
    (go := cluster.work / "go").unlink(missing_ok=True)
    script = "echo first words; printf '1%%'; until test -e go; do sleep 0.05; done; printf '\\r2%%\\n'; seq 30000"
    number = cluster.submit(script, output=output)
    page = look(cluster, f"/jobs/{number}")
    shows(page, "#output", "first words 1%")
    page.evaluate("""() => {
        const text = document.createTreeWalker(document.querySelector('.terminal'), NodeFilter.SHOW_TEXT).nextNode();
        getSelection().setBaseAndExtent(text, 6, text, 11);
    }""")
    go.touch()
    cluster.wait_for_job(number)
    shows(page, "#output", "29999 30000")
    assert page.evaluate("getSelection().toString()") == "words"
    assert page.text_content(".terminal") == "first words\n2%\n" + "".join(f"{n}\n" for n in range(1, 30001))
    assert page.evaluate("document.querySelector('.terminal').scrollTop") == 0


def test_a_file_that_is_rewritten_is_shown_afresh(cluster, look):
    number = cluster.submit("echo old", output="rewritten.txt")
    ended = cluster.wait_for_job(number)["ended"]
    page, file = look(cluster, f"/jobs/{number}"), cluster.work / "rewritten.txt"
    shows(page, ".terminal", "old")
    for text in ("new, and longer than the old\n", "x\n"):
        file.write_text(text)
        shows(page, ".terminal", text.strip())
        assert page.text_content(".terminal") == text
    os.utime(file, (0, ended + 60))
    shows(page, "#output", "It has changed since the job ended")


def test_failed_jobs_push_no_fault_off_a_nodes_page(staged, look):
    double = staged.doubles[0]
    double.report("odd")
    double.report(capacity={"slots": 250})
    double.orders()
    number = staged.submit("false", array=list(range(250)), nodelist="d0")
    ends = [
        {"job": number + task, "attempt": 1, "phase": "ended", "outcome": "exited", "exit_code": 1}
        for task in range(250)
    ]
    wait_for(lambda: len(double.orders()["attempts"]) == 250, "the tasks to be offered")
    double.report(attempts=ends)
    page = look(staged, "/nodes/d0")
    assert "odd: odd is broken" in page.inner_text("#story")
    page.goto("/")
    assert "odd is broken" in page.inner_text(".events")


def test_a_fault_of_a_drained_node_is_in_its_history(staged, look):
    staged.api.post("/v1/nodes/drain", {"nodes": "d1", "reason": "new fans"})
    staged.doubles[1].report("fan")
    staged.doubles[1].report()
    page = look(staged, "/nodes/d1")
    assert page.locator("#story li b").all_inner_texts()[:3] == ["Passed", "Fault", "Drain"]


def test_a_check_that_goes_on_not_knowing_is_a_warning(make_loopback, look):
    cluster = make_loopback(nodes=(), server={"heartbeat": {"interval": 0.2, "grace": 1}})
    (double,) = agent_doubles(cluster, 1)
    page = look(cluster, "/")

    def report():
        double.report(health={"swept": True, "results": [FAN | {"status": "unknown", "message": "no such sensor"}]})

    shows(page, "#concerns", "fan has no result on d0", report)
    assert "no such sensor" in page.inner_text("#concerns")
    assert page.locator(".verdict.good, .tile.good").count() == 0


def test_a_fault_that_nothing_will_mend_is_not_said_to_be_mended(staged, look):
    staged.doubles[2].report("odd")
    staged.doubles[3].report("kernel_log")
    page, runner = look(staged, "/"), RunnerDouble(staged)
    shows(page, "#concerns", "odd is broken; the policy has no repair for it")
    assert "kernel_log" not in page.inner_text("#mending")
    runner.finish(*runner.take())
    wait_for_status(staged, "d3", "held for a person")
    for name in ("d2", "d3"):
        page.goto(f"/nodes/{name}")
        assert "did not help" not in page.inner_text("main")
        assert page.get_by_role("button", name="Try repairs again").count() == 0


def test_paused_repairs_are_not_mending_and_only_a_retry_that_works_is_offered(staged, look):
    runner, page = RunnerDouble(staged), look(staged, "/")
    staged.doubles[4].report("fan")
    runner.finish(*runner.take(), "failed")
    wait_for_status(staged, "d4", "held for a person")
    staged.api.post("/v1/remediation/pause", {"reason": "new switches"})
    staged.doubles[5].report("fan")
    refresh(page)
    assert "fan on d5" not in page.inner_text("#mending")
    assert "new switches" in page.inner_text("#waiting")
    page.goto("/nodes/d4")
    assert page.get_by_role("button", name="Try repairs again").count() == 0

    staged.doubles[6].report("fan")
    wait_for(lambda: staged.api.get("/v1/remediation")["breakers"], "the breaker to trip")
    staged.api.post("/v1/remediation/resume")
    page.goto("/nodes/d6")
    page.get_by_role("button", name="Try repairs again").click()
    (order,) = runner.take()
    runner.finish(order, "failed")
    assert order["node"] == "d6"


def test_after_a_restart_a_dead_node_is_not_heard_from_yet_and_keeps_its_readings(make_loopback, look):
    cluster = make_loopback(nodes=())
    alive, dead = agent_doubles(cluster, 2)
    dead.report(health={"swept": True, "results": [FAN]})
    page = look(cluster, "/nodes/d1")
    cluster.api.get("/v1/report")
    cluster.stop("server", signal.SIGKILL)
    cluster.start("server")
    alive.report()
    page.goto("/")
    assert (page.inner_text("h1").strip(), page.locator(".tile.good").count()) == ("1 node not heard from yet", 1)
    assert "not heard from" in cluster.nodemend("nodes", "d1").stdout
    page.goto("/nodes/d1")
    assert "it turns" in page.inner_text("#checks")
    assert "4,200 RPM" in page.inner_text("figcaption")


def test_a_drain_keeps_the_reason_of_one_that_came_just_before(staged, look):
    page, olga = look(staged, "/nodes/d7"), staged.as_user("olga", 2001, operator=True)
    page.get_by_role("button", name="Drain").click()
    page.get_by_label("Reason").fill("new fans")
    staged.api.post("/v1/nodes/drain", {"nodes": "d7", "reason": "smoke"})
    page.keyboard.press("Enter")
    shows(page, ".callout", "smoke; new fans")
    for _ in range(2):
        olga.post("/v1/nodes/drain", {"nodes": "d7", "reason": "a cable"})
    assert re.search(
        "is added to .*olga: smoke; new fans; a cable", staged.nodemend("drain", "d7", "--reason", "dust").stderr
    )
    assert staged.node("d7")["reason"] == "smoke; new fans; a cable; dust"


@pytest.mark.parametrize(
    ("path", "label", "typed", "words"),
    [("/events", "Filter by node", "n[1-2]", "one name"), ("/nodes", "Filter by name", "n[1-", "not a list of nodes")],
)
def test_a_filter_that_is_refused_says_so_in_place(staged, look, path, label, typed, words):
    page = look(staged, path)
    page.get_by_label(label).fill(typed)
    with page.expect_navigation():
        page.keyboard.press("Enter")
    assert page.inner_text("h1").lower() == path[1:]
    assert words in page.inner_text("#problem")
    assert page.get_by_label(label).input_value() == typed


def test_a_button_keeps_the_typed_reason_while_the_server_is_away(staged, look):
    page = look(staged, "/nodes/d8")
    page.get_by_role("button", name="Drain").click()
    page.get_by_label("Reason").fill("new fans")
    staged.stop("server", signal.SIGKILL)
    try:
        page.keyboard.press("Enter")
        expect(page.locator("dialog [role=alert]")).to_contain_text("The server does not answer")
    finally:
        staged.start("server")
    staged.api.get("/v1/whoami")
    page.locator("dialog").get_by_role("button", name="Drain").click()
    expect(page.locator("dialog")).to_be_hidden()
    assert staged.node("d8")["reason"] == "new fans"


def test_a_held_faults_buttons_fit_a_phone_and_clear_says_that_it_waits_for_the_agent(staged, look):
    names = ("kernel_log", "mount:/lustre/projects/a-path-of-some-length/and-more-of-it")
    health = {
        "swept": True,
        "faults": [{"name": name, "kind": "log", "message": "bad", "held": True} for name in names],
    }
    staged.doubles[9].report(health=health, leaving=True)
    page = look(staged, "/nodes/d9")
    page.set_viewport_size({"width": 390, "height": 900})
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.get_by_role("button", name="Clear kernel_log").click()
    page.locator("dialog .primary").click()
    shows(page, ".callout", "kernel_log is being cleared, which waits until the node's agent is back")
    assert "d9 is down" in staged.nodemend("clear", "d9", names[1]).stderr
    staged.doubles[9].restart()


def test_a_repair_whose_output_is_cut_says_so(cluster, look):
    sick = cluster.root / "sick"
    sick.touch()
    tasks = [{"raw": f"rm {sick}"}, {"debug": {"msg": "{{ range(9000) | map('string') | list }}"}}]
    add_runner(cluster, POLICY, {"chatter": tasks, "mend": []})
    check = cluster.write_check("n2", "chatty", f"test ! -e {sick} || exit 2")
    repair = wait_for(
        lambda: next((each for each in cluster.api.get("/v1/repairs") if each["ended"]), None), "a repair"
    )
    page = look(cluster, f"/repairs/{repair['id']}")
    first, second, *_ = page.inner_text(".terminal").splitlines()
    assert re.fullmatch(r"nodemend: the start of this output is cut, up to its line [\d,]+", first)
    assert re.fullmatch(r' *"\d+",', second)
    expect(page.locator(".foot")).to_contain_text("The start is cut")
    check.unlink()
    cluster.wait_for_node("n2", "ready")


def test_a_double_click_on_resume_only_resumes(staged, look):
    staged.api.post("/v1/nodes/drain", {"nodes": "d10", "reason": "new fans"})
    page = look(staged, "/nodes/d10")
    page.get_by_role("button", name="Resume").click()
    page.get_by_role("button", name="Drain").hover()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    assert not page.locator("dialog").is_visible()


def test_the_tabs_count_the_nodes_that_the_filter_leaves(staged, look):
    staged.api.post("/v1/nodes/drain", {"nodes": "d[1-4]", "reason": "new fans"})
    tabs = look(staged, "/nodes?q=d1").locator(".tabs a")
    assert tabs.all_inner_texts() == ["All 3", "Ready 2", "Gated 0", "Drained 1", "Down 0", "Warnings 0"]


def test_jobs_are_found_by_name_user_state_and_node(cluster, look):
    wanted = {}
    for name, node, script in (("Melt_1%", "n1", "true"), ("melt-2", "n2", "true"), ("melt-3", "n2", "false")):
        wanted[name] = cluster.submit(script, name=name, nodelist=node)
        cluster.wait_for_job(wanted[name], "failed" if script == "false" else "completed")
    page = look(cluster, "/")
    page.get_by_label("Find a node or a job").fill("MELT")
    page.keyboard.press("Enter")
    names = page.locator("tr td:nth-child(2)")
    expect(names).to_have_text(["melt-3", "melt-2", "Melt_1%"])
    page.get_by_label("Filter by node").fill("n2")
    page.keyboard.press("Enter")
    expect(names).to_have_text(["melt-3", "melt-2"])
    page.get_by_role("link", name="Failed").click()
    expect(names).to_have_text(["melt-3"])
    page.get_by_label("Filter by node").fill("n[1-2]")
    page.keyboard.press("Enter")
    expect(page.locator("#problem")).to_be_visible()
    expect(names).to_have_text(["melt-3"])
    page.get_by_label("Filter by node").fill("")
    page.get_by_label("Filter by user").fill("nobody")
    page.keyboard.press("Enter")
    expect(page.locator(".empty")).to_have_text("No job matches.")
    assert [job["id"] for job in cluster.query("jobs", "--all", "--name", "t_1%")] == [wanted["Melt_1%"]]
    assert cluster.query("jobs", "--all", "--name", "melt_2") == []
    assert cluster.as_user("alice", 2002).get("/v1/jobs", all=True, name="melt", node="n2") == []


def test_a_job_shows_what_it_used_against_what_it_asked_for(cluster, look):
    """The job's own count of its processor time is the oracle."""
    burn = "import time\nheld = b'x' * (200 << 20)\nwhile time.process_time() < 0.7: pass\nprint(time.process_time())"
    (cluster.work / "burn.py").write_text(burn)
    number = cluster.submit("srun python3 burn.py", nodes=2, memory=400 << 20)
    job = cluster.wait_for_job(number)
    assert 0 <= job["cpu_seconds"] - sum(map(float, cluster.output(number).split())) < 1
    assert 200 << 20 < job["peak_memory"] < 280 << 20
    facts = look(cluster, f"/jobs/{number}").inner_text("#facts")
    for text in (facts, cluster.nodemend("job", number).stdout):
        assert re.search(r"\d+% of its 2 cores", text) and re.search(r"[56]\d% of the 400 MiB asked for", text)
