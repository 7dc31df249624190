"""The whole job, on generated logs."""

import csv
import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from tests.driving import GOOGLEBOT, QUICK, Product, line, write
from tsfinder.config import Settings
from tsfinder.model.scoring import score_by_site
from tsfinder.rules.rule import RuleSet

HOSTILE = "=cmd|<script>alert(1)</script>\\x1b[2J\\n"


@pytest.fixture(scope="module")
def demo(spark, tmp_path_factory):
    product = Product(tmp_path_factory.mktemp("demo") / "a work space")
    product.result = product("demo", *QUICK, "--set", "federated.clients_per_site=2")
    return product


def test_it_says_what_it_did(demo):
    out, requests = demo.result.stdout, len(demo.rows("requests"))
    assert "These logs are generated" in out
    assert f"Read {requests:,} lines = {requests:,} requests + 0 rejects + 0 blanks + 0 directives" in out
    assert "Model version 1 is now the champion" in out
    assert "tsfinder ui" in out
    assert "Round 3 of at most 3" in demo.result.stderr
    assert "Warning" not in demo.result.stderr


def test_rules_for_the_swarm_and_the_botnet(demo, tmp_path):
    said = demo("rules", "--output", tmp_path, "--format", "json").stdout
    exported = demo(
        "export", "rules", "--format", "nginx", "--site", "demo-docs", "--shadow", "--output", tmp_path / "a"
    )

    docs, shop = (
        RuleSet.model_validate_json((tmp_path / f"demo-{s}.rules.json").read_text()) for s in ("docs", "shop")
    )
    for rules, kind in ((docs, "swarm"), (shop, "campaign")):
        theirs = (row for row in demo.rows("actors") if (row["site"], row["kind"]) == (rules.site, kind))
        actor = max(theirs, key=lambda row: row["requests"])["actor"]
        assert sum(rule.actors.get(actor, 0) for rule in rules.rules) > 0.7
        assert 0 <= rules.readers_hit <= Settings().rules.reader_budget
        assert all(rule.id in said for rule in rules.rules)
    assert all(rule.id in (tmp_path / "a").read_text() for rule in docs.rules)
    assert "in shadow mode" in exported.stdout
    assert "Mining" not in exported.stderr
    assert "--site" in demo("export", "rules", "--format", "json", "--output", tmp_path / "b", fails=True).stderr
    assert "--format nginx" in demo("export", "rules", "--output", tmp_path / "b", fails=True).stderr
    assert "`export rules`" in demo("export", "nginx", "--shadow", "--output", tmp_path / "b", fails=True).stderr


def test_changes_on_the_day_that_they_came(demo):
    day, latest = "2026-03-05", demo("changes", "--json").stdout

    sites = json.loads(demo("changes", "--json", "--as-of", day).stdout)["sites"]

    requests = Counter(row["site"] for row in demo.rows("requests") if str(row["date"]) == day)
    assert {name: site["requests"] for name, site in sites.items()} == requests
    assert ("swarm", "new") in {(each["kind"], each["change"]) for each in sites["demo-docs"]["actors"]}
    assert "is new" in sites["demo-shop"]["alerts"][0]
    assert "Rules to add" in demo("changes", "--as-of", day).stdout
    effect, swarm_requests = json.loads(latest)["sites"]["demo-docs"]["last_night"]["together"], 200
    assert 0.7 < effect["stopped"]["requests"] / swarm_requests <= 1
    assert 0.5 < effect["share_stopped"] < 0.8  # a quarter of the day's scraping is by other actors
    assert demo("changes", "--json").stdout == latest


def test_every_session_has_a_verdict_from_its_sites_weights(demo):
    verdicts = {row["session_id"]: row for row in demo.rows("verdicts")}
    features, model = demo.delta("features").to_pyarrow_table(), demo.model(1)

    assert list(verdicts) == [row["session_id"] for row in demo.rows("sessions")]
    assert {row["model_version"] for row in verdicts.values()} == {1}
    assert model.personal.keys() == {"demo-blog", "demo-docs", "demo-shop"}
    stored = [verdicts[session]["score"] for session in features["session_id"].to_pylist()]
    assert stored == pytest.approx(list(score_by_site(features, model)), abs=1e-5)
    kinds = Counter((row["verdict"], row["basis"]) for row in verdicts.values())
    assert kinds["human", "behaviour"] > kinds["crawler", "declared"] > kinds["crawler", "behaviour"] > 0


def test_the_mlflow_run(demo):
    [run] = demo.runs("train")
    client, params, metrics = demo.store.client, run.data.params, run.data.metrics

    assert run.info.status == "FINISHED"
    assert (params["federated.rounds"], params["model.cell"], params["delta.features_version"]) == ("3", "gru", "0")
    for key in (
        "round/train_loss",
        "validation/global_f1",
        "validation/personal_auc",
        "client/demo-blog/1/validation_loss",
    ):
        assert sorted(metric.step for metric in client.get_metric_history(run.info.run_id, key)) == [1, 2, 3]
    assert metrics["bytes/raw_logs"] == sum(file.stat().st_size for file in demo.workspace.glob("generated-logs/*/*"))
    assert metrics["bytes/exchanged"] == 3 * 6 * 3 * sum(array.nbytes for array in demo.model(1).shared.values())
    assert metrics["test/site_mean_f1"] > 0.85
    labelled = sum(row["site"] == "demo-blog" and row["label"] is not None for row in demo.rows("sessions"))
    assert metrics["test_by_site/demo-blog/sessions"] == pytest.approx(0.3 * labelled, rel=0.1)
    assert metrics["thresholds/demo-blog/crawler"] == demo.model(1).card.site_thresholds["demo-blog"].crawler
    assert (metrics["rounds/kept"], metrics["rounds/run"]) == (3, 3)
    assert "weights of round 3 of 3" in client.get_model_version("tsfinder", "1").description
    plots = {Path(entry.path).name for entry in client.list_artifacts(run.info.run_id, "plots")}
    assert plots == {"roc.png", "precision_recall.png", "confusion.png", "reliability.png"}


def test_nothing_from_the_logs_reaches_mlflow_and_nothing_is_pickled(demo):
    files = [demo.workspace / "mlflow.db", *(file for file in demo.workspace.glob("artifacts/**/*") if file.is_file())]
    for file in files:
        assert file.suffix not in (".pkl", ".pt", ".pth")
        assert not any(marker in file.read_bytes() for marker in (b"3fff:", b"Googlebot", b"/articles/"))


def test_the_model_loads_through_pyfunc_in_another_process(demo, tmp_path):
    features = demo.delta("features").to_pyarrow_table()[:50]
    pq.write_table(features, tmp_path / "features.parquet")
    program = (
        "import json, mlflow, pandas\n"
        "model = mlflow.pyfunc.load_model('models:/tsfinder@champion')\n"
        "print(json.dumps(model.predict(pandas.read_parquet('features.parquet'))['score'].tolist()))"
    )
    environment = {"MLFLOW_TRACKING_URI": demo.store.uri, "MLFLOW_DISABLE_TELEMETRY": "true", "HOME": str(tmp_path)}

    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, env=environment)

    assert json.loads(printed) == pytest.approx(list(score_by_site(features, demo.model(1))), abs=1e-5)


def test_exports_have_every_session_in_each_format(demo, tmp_path):
    for extension in ("csv", "parquet", "jsonl"):
        demo("export", "sessions", "--output", tmp_path / f"sessions.{extension}")
    expected = {row["session_id"]: row["verdict"] for row in demo.rows("verdicts")}

    from_csv = list(csv.DictReader((tmp_path / "sessions.csv").read_text().splitlines()))
    from_json = map(json.loads, (tmp_path / "sessions.jsonl").read_text().splitlines())

    for rows in (from_csv, from_json, pq.read_table(tmp_path / "sessions.parquet").to_pylist()):
        assert {row["session_id"]: row["verdict"] for row in rows} == expected
    assert {"site", "client_ip", "user_agent", "start", "end", "requests", "score", "basis", "identity"} < from_csv[
        0
    ].keys()
    assert from_csv[0]["start"].startswith("2026-03-02T")


def test_running_it_again_changes_nothing(demo):
    before = [demo.delta(name).version() for name in ("requests", "sessions", "verdicts")]

    out = demo("demo", *QUICK, "--set", "federated.clients_per_site=2").stdout

    assert "No new lines" in out
    assert "Nothing has changed since model version 1" in out
    assert [demo.delta(name).version() for name in ("requests", "sessions", "verdicts")] == before


def test_evaluate(demo):
    options = (
        "--baselines",
        "--federation",
        "--seeds",
        "2",
        "--set",
        "federated.rounds=1",
        "--set",
        "federated.local_epochs=3",
    )

    found = json.loads(demo("evaluate", "--json", *options).stdout)

    experiments = found["experiments"]
    assert found["site_mean_f1"] == pytest.approx(sum(site["f1"] for site in found["sites"].values()) / 3)
    assert min(found["site_mean_f1"], found["withheld_family_recall"], experiments["boosted trees"]["f1"]) > 0.8
    assert found["sites"]["demo-blog"]["sessions"] == pytest.approx(0.3 * 1400, abs=3)
    assert len(experiments["each site alone"]["f1_by_seed"]) == 2
    assert experiments["pooled"]["bytes_moved"] > experiments["federated"]["bytes_moved"] > 0
    small = [experiments[f"200 sessions, {how}"] for how in ("alone", "federated")]
    assert [len(each["f1_by_seed"]) for each in small] == [3, 3]
    assert found["small_site_lead"] == pytest.approx(small[1]["f1"] - small[0]["f1"])
    assert min(found["unseen_visitor_f1"], experiments["champion"]["auc"], experiments["no referrer"]["f1"]) > 0.5
    assert experiments["each site alone"]["bytes_moved"] == 0
    [run] = demo.runs("evaluate")
    assert run.data.metrics["site_mean_f1"] == found["site_mean_f1"]
    assert len(demo.store.client.list_artifacts(run.info.run_id, "tables")) == 2


def test_a_small_dirty_log_gets_list_verdicts_and_inert_output(product, tmp_path):
    lines = [line(agent=GOOGLEBOT), "\n", "# moved\n", "junk \x1b[2J\n", line(1, agent=HOSTILE), line(2, "/robots.txt")]
    log = write(tmp_path / "access\x1b.log", lines)

    result = product("run", log, "--site", "O'Neil's ${site} é", "--set", "training.starter=none")
    product("export", "sessions", "--output", tmp_path / "sessions.csv")

    assert "6 lines = 3 requests + 1 reject + 1 blank + 1 directive" in result.stdout
    assert "No site has enough sessions of both classes" in result.stderr
    assert "\\x1b[2J" in result.stderr
    [reject] = product.rows("rejects")
    assert (reject["file"], reject["line_number"], reject["text"]) == (str(log), 4, "junk \x1b[2J")
    assert "no known format" in reject["reason"]
    rows = list(csv.DictReader((tmp_path / "sessions.csv").read_text().splitlines()))
    assert [(row["verdict"], row["basis"], row["score"]) for row in rows] == [
        ("crawler", "declared", ""),
        ("uncertain", "none", ""),
        ("crawler", "robots_txt", ""),
    ]
    assert rows[1]["user_agent"] == "'" + HOSTILE
    assert "O&#39;Neil" in (product.workspace / "report.html").read_text()
    assert product.runs("train") == []


def test_prefetch(demo, tmp_path):
    short, urls = ("--set", "prefetch.rounds=2", "--set", "prefetch.robots=verdicts"), ["/articles/1"] * 9
    assert "prefetch train" in demo("prefetch", "predict", *urls, fails=True).stderr

    found = json.loads(demo("prefetch", "evaluate", "--json", *short).stdout)
    demo("prefetch", "train", *short)
    demo("report", "--since", "2026-03-04", "--until", "2026-03-05")

    sessions = [row for row in demo.rows("verdicts") if (row["site"], row["verdict"]) == ("demo-blog", "crawler")]
    blog = found["sites"]["demo-blog"]
    assert blog["windows"] == sum(max(row["requests"] - 9, 0) for row in sessions)
    assert blog["test_windows"] == pytest.approx(0.3 * blog["windows"], abs=2)
    assert found["accuracy"]["elman"] == found["accuracy"]["markov"] == 1
    assert len(blog["cache"]["results"]) == 7 * 3
    page = (demo.workspace / "report.html").read_text()
    assert f"<b>{blog['cache']['recommended']}</b> is recommended" in page
    assert "3 sites, 2026-03-04 to 2026-03-05" in page
    assert demo.runs("prefetch evaluate")[0].data.metrics["accuracy/elman"] == 1
    assert not any(
        b"/articles/" in file.read_bytes() for file in demo.workspace.glob("artifacts/**/*") if file.is_file()
    )
    assert "Say which site" in demo("prefetch", "predict", *urls, fails=True).stderr

    program = (
        "import json, sys, mlflow, pandas, tsfinder\n"
        f"prediction = tsfinder.Finder(sys.argv[1]).predictor('demo-blog').predict({urls})\n"
        "heavy = sorted({'torch', 'tsfinder.spark'} & set(sys.modules))\n"
        "model = mlflow.pyfunc.load_model('models:/tsfinder-prefetch@champion')\n"
        f"served = model.predict(pandas.DataFrame({{'urls': [{urls}], 'site': 'demo-blog'}}))\n"
        "print(json.dumps([vars(prediction), heavy, served['noExtension'][0]]))"
    )
    environment = {"MLFLOW_TRACKING_URI": demo.store.uri, "MLFLOW_DISABLE_TELEMETRY": "true", "HOME": str(tmp_path)}
    environment["JAVA_HOME"] = str(tmp_path)  # MLflow imports pyspark if it finds it, but no JVM can start
    prediction, heavy, served = json.loads(
        subprocess.check_output([sys.executable, "-c", program, demo.workspace], env=environment)
    )
    assert prediction == json.loads(demo("prefetch", "predict", *urls, "--site", "demo-blog", "--json").stdout)
    assert (heavy, served) == ([], prediction["types"]["noExtension"])
    assert served > 0.9
    assert [url.startswith("/articles/") for url in prediction["resources"]] == [True] * 5
