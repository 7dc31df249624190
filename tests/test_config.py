import pytest

from tests.driving import ROOT
from tsfinder.config_loading import load_settings
from tsfinder.errors import UserError


def test_set_wins_over_the_file_and_the_file_over_the_profile(tmp_path):
    file = tmp_path / "settings.toml"
    file.write_text(
        '\ufeff[model]\nprofile = "paper"\n[training]\nbalance = "1:2"\n[federated]\nrounds = 5\nseed = 2\n'
    )

    settings = load_settings(file, ["federated.rounds=7"])

    assert (settings.federated.rounds, settings.federated.seed) == (7, 2)
    assert (settings.training.balance, settings.sessions.visitor, settings.labels.robots_txt) == (
        "1:2",
        "address",
        "address",
    )


def test_set_takes_values_as_a_shell_gives_them():
    settings = load_settings(
        None,
        [
            'ingest.log_format=%h %t "%r"',
            "ingest.trusted_proxies=10.0.0.0/8, ::1",
            "ingest.fields.ts=when",
            "spark.conf.spark.driver.memory=2g",
            'sites.www.a.example.sessions.hosts=["a.example"]',
            "sites.b.ingest.timezone=Asia/Tokyo",
        ],
    )

    assert settings.ingest.log_format == '%h %t "%r"'
    assert settings.spark.conf == {"spark.driver.memory": "2g"}
    assert settings.of_site("www.a.example").sessions.hosts == ("a.example",)
    own = settings.of_site("b").ingest
    assert (own.timezone, own.trusted_proxies, own.fields) == ("Asia/Tokyo", ("10.0.0.0/8", "::1/128"), {"ts": "when"})


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("federated.round=3", "Did you mean federated.rounds"),
        ("federation.rounds=3", "Did you mean federated.rounds"),
        ("federated.rounds=0", "federated.rounds = '0'"),
        ("model.cell=transformer", "'gru', 'lstm', 'bilstm' or 'rnn'"),
        ("sessions.timezone=Mars", "not a time zone"),
        ("ingest.trusted_proxies=proxy", "IPv4 or IPv6 network"),
        ("training.test_share=0.95", "less than 1"),
        ("rounds", "section.key=value"),
    ],
)
def test_a_mistake_names_the_setting(assignment, message):
    with pytest.raises(UserError, match=message):
        load_settings(None, [assignment])


def test_the_shipped_files_load_and_one_is_table_4():
    assert load_settings(ROOT / "conf/example.toml").of_site("shop").sessions.timezone == "America/New_York"
    paper = load_settings(ROOT / "conf/paper.toml").federated
    assert (paper.rounds, paper.clients_per_site, paper.clients_per_round, paper.local_epochs) == (150, 100, 10, 5)
    assert (paper.batch_size, paper.learning_rate, paper.learning_rate_decay) == (128, 0.015, 0.95)
