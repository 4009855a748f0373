"""Renders the figures of docs/algorithms.md from generated scenes: python -m scripts.algorithm_figures"""

from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from tourwatch_models import Algorithm, create_subtractor
from tourwatch_server.simulator import Street, Tour, VirtualCamera, create_street_presets

IMAGE_DIRECTORY = Path(__file__).parent.parent / "docs/images"


def add_title(title, image):
    image = image if image.ndim == 3 else cv2.cvtColor(image, cv2.COLOR_GRAY2BGR)
    image = cv2.copyMakeBorder(image, 28, 2, 2, 2, cv2.BORDER_CONSTANT, value=(255, 255, 255))
    return cv2.putText(image, title, (4, 20), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (0, 0, 0), 1, cv2.LINE_AA)


def write_figure(name, tour, frame_count):
    """Shows the frame with the most objects in the second half of ``frame_count`` frames."""
    tour.camera.add_traffic(list(tour.presets.values()), 3, frame_count * tour.visit_seconds, 4)
    subtractors = {str(algorithm): create_subtractor(algorithm) for algorithm in Algorithm}
    max_object_count, images = -1, {}
    for index, frame in enumerate(islice(tour.render_frames(), frame_count)):
        masks = {title: subtractor.apply(frame.image, frame.time).mask for title, subtractor in subtractors.items()}
        if index > frame_count / 2 and len(frame.objects) > max_object_count:
            max_object_count, background = len(frame.objects), subtractors["hybrid"].get_background_image()
            images = {"frame": frame.image, "hybrid's background": background, "truth": frame.ground_truth, **masks}
    panels = [add_title(title, image) for title, image in images.items()]
    figure = np.vstack([np.hstack(panels[:3]), np.hstack(panels[3:])])
    cv2.imwrite(str(IMAGE_DIRECTORY / f"{name}.webp"), figure, [cv2.IMWRITE_WEBP_QUALITY, 80])


if __name__ == "__main__":
    pose = next(iter(create_street_presets(4).values()))
    write_figure("on-a-tour", Tour(VirtualCamera(Street(3), (400, 300)), {"one": pose}, 1, 0, gap_seconds=30), 24)
    write_figure("on-a-fixed-camera", Tour.create_fixed(VirtualCamera(Street(3), (400, 300)), pose, fps=10), 300)
