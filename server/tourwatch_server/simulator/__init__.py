"""A virtual PTZ camera in a generated street, with ground truth for every frame. Rendering is deterministic.

A tour of four presets with traffic, pose error and changing lighting::

    camera = VirtualCamera(Street(seed=1), size=(320, 240))
    presets = create_street_presets(4)                   # {"preset-1": Pose(...), ...}; up to 60 distinct views
    camera.add_traffic(presets.values(), start=10, end=60)
    for frame in Tour(camera, presets).render_frames(rounds=5):
        frame.image, frame.time, frame.preset, frame.ground_truth, frame.objects    # preset is None in transit

One scripted frame. A path is a list of (seconds, x, y): the foot point, in fractions of the frame at that pose::

    pose = presets["preset-1"]
    camera.add_actor("car", pose, [(2, -0.3, 0.7), (4, 0.5, 0.7), (60, 0.5, 0.7), (62, 1.3, 0.7)])    # parks, leaves
    camera.add_stationary_actor("person", pose, position=(0.3, 0.8), start=5)
    frame = camera.render_frame(camera.offset_pose(pose, right=0.02), time=6.0, lighting=Lighting(exposure=0.7))

Real, labelled footage, embedded in the street::

    world = FootageWorld([data / "highway", data / "canoe"], frame_seconds=0.04)
    frames = Tour(VirtualCamera(world), world.presets).render_frames(rounds=5)
"""

from tourwatch_server.simulator.actors import Actor, ObjectAnnotation
from tourwatch_server.simulator.camera import SimulatedFrame, VirtualCamera
from tourwatch_server.simulator.footage import FootageWorld
from tourwatch_server.simulator.geometry import Pose
from tourwatch_server.simulator.lighting import Lighting
from tourwatch_server.simulator.street import Street, create_street_presets
from tourwatch_server.simulator.tour import Tour

__all__ = [
    "Actor",
    "FootageWorld",
    "Lighting",
    "ObjectAnnotation",
    "Pose",
    "SimulatedFrame",
    "Street",
    "Tour",
    "VirtualCamera",
    "create_street_presets",
]
