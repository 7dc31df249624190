"""The docs' reference tables say what the code declares. Run this module to print them."""

import json
import re
from typing import Literal, get_args, get_origin

import pytest

from tests.driving import ROOT
from tsfinder.cli import main
from tsfinder.config import Settings
from tsfinder.feature_set import FEATURES
from tsfinder.schemas import TABLES

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def page(name):
    return (ROOT / "docs" / name).read_text()


def feature_table():
    rows = (f"| `{feature.name}` | {feature.meaning} | {feature.unit} |" for feature in FEATURES)
    return "\n".join(["| Feature | Meaning | Unit |", "|---|---|---|", *rows])


def settings_tables():
    sections = []
    for name, section in Settings():
        if name != "sites":
            rows = []
            for key, field in type(section).model_fields.items():
                default = f"`{json.dumps(field.default)}`" if field.default not in (None, (), {}) else ""
                choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
                among = f" One of {', '.join(f'`{choice}`' for choice in choices)}." if choices else ""
                rows.append(f"| `{key}` | {default} | {field.description}{among} |")
            sections.append("\n".join([f"## {name}\n", "| Setting | Default | Meaning |", "|---|---|---|", *rows]))
    return "\n\n".join(sections)


def test_features_and_settings():
    assert feature_table() in page("method.md")
    assert settings_tables() in page("settings.md")


def test_every_command_and_column_is_listed():
    assert [name for name in main.commands if f"`tsfinder {name}" not in page("interface.md")] == []
    columns = {name for table in TABLES for name in table.schema.names}
    assert [name for name in columns if f"`{name}`" not in page("tables.md") + feature_table()] == []


@pytest.mark.parametrize("file", PAGES, ids=lambda file: file.name)
def test_links_lead_somewhere(file):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", file.read_text()):
        linked = file.parent / target if target else file
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


if __name__ == "__main__":
    print(feature_table(), settings_tables(), sep="\n\n")
