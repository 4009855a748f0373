from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

import pytest

from tests.server.video.clips import make_test_image, write_clip
from tourwatch_server.video.frame import SourceError
from tourwatch_server.video.segments import SegmentSource, parse_start_time
from tourwatch_server.video.sources import list_segments


@pytest.mark.parametrize(
    "stem",
    [
        "cam1_2030-01-02_22-00-05",
        "20300102T210005Z",
        "ch01_20300102220005_20300102230000",
        "1893618005",
        "1893618005000",
    ],
)
def test_start_time_is_parsed_from_the_name(stem):
    expected = datetime(2030, 1, 2, 21, 0, 5, tzinfo=UTC).timestamp()
    assert parse_start_time(Path(f"{stem}.mp4"), timezone(timedelta(hours=1))) == expected


@pytest.mark.parametrize(
    ("stems", "expected_times"),
    [(["part2", "part10"], [0, 0.04, 0.08, 0.12]), (["b 20300102-220000", "a 20300102-220100"], [0, 0.04, 60, 60.04])],
)
def test_directory_is_read_as_one_video(tmp_path, caplog, stems, expected_times):
    for stem in stems:
        write_clip(tmp_path / f"{stem}.mp4", [make_test_image()] * 2)
    (tmp_path / "20300102-220030.mp4").touch()
    (tmp_path / "notes.txt").touch()
    frames = list(SegmentSource(list_segments([str(tmp_path)])).read_frames())
    assert [frame.time for frame in frames] == expected_times
    assert [(frame.number, frame.file_name) for frame in frames[1:3]] == [
        (2, f"{stems[0]}.mp4"),
        (3, f"{stems[1]}.mp4"),
    ]
    assert "20300102-220030.mp4" in caplog.text


def test_a_missing_file_is_rejected_before_any_is_read(tmp_path):
    with pytest.raises(SourceError, match=r"b\.mp4 is not a file"):
        SegmentSource([write_clip(tmp_path / "a.mp4", [make_test_image()]), tmp_path / "b.mp4"])
