import json
import shlex

from tests.server.cli.commands import expect_success, read_json_lines
from tests.tools import read_doc_examples

PAGE = "command-line.md"


def test_the_examples_run_in_order(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "site.json").write_text(*read_doc_examples(PAGE, "json"))
    for command in read_doc_examples(PAGE, "sh"):
        stdout = expect_success(*shlex.split(command)[1:])
    *_, f_measure, _object_recall, _false_alarm_rate = stdout.split()
    assert float(f_measure) > 0.7
    assert len(json.loads((tmp_path / "second/presets.json").read_text())["presets"]) == 4
    assert ("shops", "road") in {
        (event["preset"], event["zone"]) for event in read_json_lines(tmp_path / "second/events.jsonl")
    }
