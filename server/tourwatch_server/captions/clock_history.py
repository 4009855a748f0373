"""Combines the results of successive searches for a clock, since one search can miss a clock or mistake foliage."""

from dataclasses import dataclass

from tourwatch_models.masks.blobs import Box

_MIN_CONFIRMED_HIT_COUNT = 2
# A line expires after this many failed searches, as when traffic passes behind the digits. Higher values keep a
# clock with little contrast, and hide objects for longer after a false match.
_MISSES_PER_HIT, _MAX_MISS_COUNT = 3, 13
_MIN_ROW_OVERLAP_RATIO = 0.6  # of the taller box, for two boxes of one line


@dataclass(slots=True)
class _ClockLine:
    box: Box
    hit_count: int = 1
    miss_count: int = 0  # since the latest hit

    @property
    def is_confirmed(self) -> bool:
        return self.hit_count >= _MIN_CONFIRMED_HIT_COUNT


class ClockHistory:
    def __init__(self) -> None:
        self._lines: list[_ClockLine] = []

    def get_lines(self, *, is_confirmed: bool) -> list[Box]:
        """Return the lines that have been found repeatedly, or those that have been found once."""
        return [line.box for line in self._lines if line.is_confirmed == is_confirmed]

    def add_search(self, boxes: list[Box]) -> None:
        for line in self._lines:
            line.miss_count += 1
        for box in boxes:
            if match := next((line for line in self._lines if _is_same_line(line.box, box)), None):
                match.hit_count += match.miss_count > 0  # once for each search
                match.box, match.miss_count = box if match.miss_count else _unite_boxes(match.box, box), 0
            else:
                self._lines.append(_ClockLine(box))
        self._lines = [
            line for line in self._lines if line.miss_count < min(_MISSES_PER_HIT * line.hit_count, _MAX_MISS_COUNT)
        ]


def _is_same_line(first: Box, second: Box) -> bool:
    union = _unite_boxes(first, second)
    row_overlap = first.height + second.height - union.height
    is_same_row = row_overlap >= _MIN_ROW_OVERLAP_RATIO * max(first.height, second.height)
    return is_same_row and union.width < first.width + second.width


def _unite_boxes(first: Box, second: Box) -> Box:
    left, top = min(first.x, second.x), min(first.y, second.y)
    right, bottom = (
        max(first.x + first.width, second.x + second.width),
        max(first.y + first.height, second.y + second.height),
    )
    return Box(left, top, right - left, bottom - top)
