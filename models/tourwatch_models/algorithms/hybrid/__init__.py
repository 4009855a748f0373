"""The default algorithm: registration and illumination compensation, then comparison with a tracked mode.

A frame goes through frame_cache -> pose_tracker -> tile_gating -> illumination -> tolerances -> residuals ->
detection (classifier/proposals -> belief_propagation -> classifier/components) -> boundary_refinement -> update.
The control flow is in model.py, which calls
``select_pass``, ``segment_frame`` and ``update_model``. The thresholds are in parameters.py.
"""
