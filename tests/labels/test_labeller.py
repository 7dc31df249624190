import crawleruseragents
import pytest

from tests.driving import BROWSER, GOOGLEBOT, line
from tests.parsing import sessions_from
from tsfinder.config import Labels
from tsfinder.errors import UserError
from tsfinder.labels.agent_lists import listed
from tsfinder.labels.labeller import Labeller
from tsfinder.sessions.table import describe

PHONE = "Mozilla/5.0 (Linux; Android 13; {}) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0 Mobile Safari/537.36"
BROWSCAP = """"GJK_Browscap_Version","GJK_Browscap_Version"
"6001007","Tue, 19 Dec 2023 10:00:00 +0000"
"PropertyName","Parent","Browser","Crawler"
"DefaultProperties","","DefaultProperties","false"
"Gleaner family","DefaultProperties","Gleaner","true"
"Mozilla/?.0 [en] (*Gleaner/*","Gleaner family","",""
"Mozilla/5.0 [en] (*Gleaner/* for people)","DefaultProperties","Gleaner Desktop","false"
"*","DefaultProperties","Default Browser","false"
"""


def labels(log, **settings):
    columns = Labeller(Labels(**settings)).of_sessions(sessions_from(log))
    return list(zip(*(column.to_pylist() for column in columns.values()), strict=True))


@pytest.mark.parametrize(
    ("agent", "expected"),
    [
        (GOOGLEBOT, ("crawler", "crawler_user_agents", "Googlebot", "search")),
        ("Mozilla/5.0 (compatible; GPTBot/1.2)", ("crawler", "crawler_user_agents", "GPTBot", "ai")),
        ("UnheardOfBot/0.1", ("crawler", "counter", "UnheardOfBot", "other")),
        ("-", ("crawler", "counter", "no agent", "other")),
        (BROWSER, ("human", "unlisted", None, None)),
    ],
)
def test_source_name_and_category(agent, expected):
    assert labels([line(agent=agent)]) == [expected]


@pytest.mark.parametrize("model", ["CUBOT KingKong", "Motorola Edge", "Titanium S25", "Google Pixel 8"])
def test_phones_are_not_robots(model):
    assert listed(PHONE.format(model)) is None


def test_every_example_in_the_list_is_found():
    examples = [agent for entry in crawleruseragents.CRAWLER_USER_AGENTS_DATA for agent in entry["instances"]]
    assert {listed(agent).source for agent in examples} == {"crawler_user_agents"}


def test_an_agent_that_is_not_logged_gives_no_label():
    assert labels([line().split(' "-"')[0] + "\n"]) == [(None, None, None, None)]


def test_browscap_takes_the_longest_match_and_inherits(tmp_path):
    (tmp_path / "browscap.csv").write_text(BROWSCAP)
    labeller = Labeller(Labels(browscap=tmp_path / "browscap.csv"))

    assert labeller.of_agent("mozilla/4.0 [en] (x GLEANER/2)") == ("crawler", "browscap", "Gleaner", "other")
    assert labeller.of_agent("Mozilla/5.0 [en] (Gleaner/2 for people)").label == "human"
    assert labeller.of_agent(BROWSER).label == "human"


@pytest.mark.parametrize(("separator", "encoding"), [(",", "utf-8"), (";", "utf-8-sig"), ("\t", "utf-16")])
def test_the_users_file_overrides_and_its_last_match_wins(tmp_path, separator, encoding):
    rows = [
        ("Label", "client_ip", "user_agent", "site", "name"),
        ("crawler", "192.0.2.0/29", "", "", "Our monitor"),
        ("human", "", f'"{GOOGLEBOT}"', "", ""),
        ("crawler", "2001:DB8:0::1", "", "", ""),
        ("crawler", "198.51.100.1", "", "elsewhere", ""),
    ]
    (tmp_path / "own.csv").write_text("\r\n".join(separator.join(row) for row in rows), encoding=encoding)
    log = [line(), line(agent=GOOGLEBOT), line(client="2001:db8::1"), line(client="198.51.100.1")]

    assert [label[:3] for label in labels(log, file=tmp_path / "own.csv")] == [
        ("crawler", "override", "Our monitor"),
        ("human", "override", None),
        ("crawler", "override", None),
        ("human", "unlisted", None),
    ]


@pytest.mark.parametrize(
    ("cells", "named"),
    [
        (",2026-03-02,2026-03-02,", [0, 1, 2]),
        (",2026-03-03,,", [2, 3]),
        (",,2026-03-02 00:00:00,", [0]),
        ("192.0.2.1,2026-03-02T03:05+01:00,2026-03-02T03:06+01:00,", [1]),
        ("192.0.2.2,2026-03-02,,", []),
        (",,,{third}", [2]),
    ],
)
def test_a_row_can_name_a_time_range_or_a_session(tmp_path, cells, named):
    log = [line(seconds) for seconds in (0, 7200, 7800, 86_000, 86_800, 100_000)]
    third = describe(sessions_from(log))["session_id"][2]
    (tmp_path / "own.csv").write_text(f"client_ip,start,end,session_id,label\n{cells.format(third=third)},crawler\n")

    found = labels(log, file=tmp_path / "own.csv")

    assert [number for number, label in enumerate(found) if label[1] == "override"] == named


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("address,verdict\n", "needs a header"),
        ("client_ip,label\n192.0.2.1,bot\n", "line 2: the label is 'bot'"),
        ("client_ip,label\n\n192.0.2.1/99,human\n", "line 3: '192.0.2.1/99' is not an address"),
        ("label,user_agent\nhuman,Mozilla (KHTML, like Gecko)\n", "put quotes around"),
        ("start,label\nMonday,human\n", "line 2: 'Monday' is not a time"),
        ("start,end,label\n2026-03-03,2026-03-02,human\n", "its end is before its start"),
        ("site,start,label\nshop,,human\n", "line 2: it has no client_ip"),
    ],
)
def test_a_bad_label_file_is_refused_by_line(tmp_path, content, message):
    (tmp_path / "own.csv").write_text(content)
    with pytest.raises(UserError, match=message):
        Labeller(Labels(file=tmp_path / "own.csv"))
