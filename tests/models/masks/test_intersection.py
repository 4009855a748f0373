import cv2
import numpy as np
import pytest

from tourwatch_models.masks.intersection import find_intersections

SUPERSAMPLING = 8  # scale factor of the rasterised reference
L_SHAPE = [(0, 0), (30, 0), (30, 30), (20, 30), (20, 10), (0, 10)]


def intersects_polygon(polygon, outline):
    intersects = np.empty(1, bool)
    find_intersections(
        np.array(polygon, float), np.array(outline, np.int32), np.array([len(outline)], np.int32), intersects
    )
    return intersects[0]


def rasterise_polygon(corners):
    return cv2.fillPoly(
        np.zeros((60 * SUPERSAMPLING, 60 * SUPERSAMPLING), np.uint8), [np.int32(np.rint(corners * SUPERSAMPLING))], 1
    )


@pytest.mark.parametrize(
    ("outline", "expected"),
    [
        ([(5, 5)], True),
        ([(5, 20), (15, 20), (15, 28)], False),
        ([(10, 20), (40, 20)], True),
        ([(-5, -5), (40, -5), (40, 40), (-5, 40)], True),
        ([(30, 20), (40, 20), (40, 25)], True),
        ([(31, 20), (40, 20), (40, 25)], False),
    ],
    ids=["one pixel", "in the concavity", "crossing", "enclosing", "on the edge", "a pixel apart"],
)
def test_intersection_with_concave_polygon(outline, expected):
    assert intersects_polygon(L_SHAPE, outline) == expected


def test_intersection_matches_rasterised_reference():
    random, outcomes = np.random.default_rng(0), []
    for _ in range(300):
        polygon, outline = random.uniform(0, 60, (5, 2)), random.integers(0, 48, 2) + random.integers(0, 12, (4, 2))
        distance = (
            cv2.distanceTransform(1 - rasterise_polygon(polygon), cv2.DIST_L2, 5)[rasterise_polygon(outline) > 0].min()
            / SUPERSAMPLING
        )
        if not 0 < distance < 1:
            outcomes.append(distance == 0)
            assert intersects_polygon(polygon, outline) == (distance == 0)
    assert 50 < sum(outcomes) < 200
