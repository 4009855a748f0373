"""The thresholds and rates of the hybrid, grouped by stage. docs/algorithms.md has the equations.

The groups are named tuples, so that kernels take them as arguments and another value needs no recompilation.
The networks are trained for the tolerance and residual groups: retrain them after changing those.
A *distance* is in tolerances. A *weight* counts visits, or seconds of a stream.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from tourwatch_models.algorithms.hybrid.classifier.weights import KernelWeights, load_kernel_weights


class PassParameters(NamedTuple):
    min_visit_gap_seconds: float = 1.5  # a longer gap starts a new visit, unless the caller passes is_new_visit
    update_interval_seconds: float = 0.49  # between full passes in a dwell; shorter adapts sooner and costs time
    stable_interval_seconds: float = 0.99  # in its place after a full pass that found nothing but known objects
    min_stable_update_count: int = 24  # a younger model may still hold objects from its first frames
    max_stable_area: float = 5.0  # cells; a smaller component does not count for that
    initial_update_count: int = 8  # these run on consecutive frames, to learn dynamic background quickly
    max_pose_reuse_seconds: float = 0.95  # longer saves registrations, and detects a small shift later
    # A reused pose or illumination is rejected if the foreground fraction exceeds the last one times the factor, plus
    # the margin. Lower detects a smaller discontinuity, and runs the full pass more often.
    discontinuity_factor: float = 1.3
    discontinuity_margin: float = 0.003


class PoseParameters(NamedTuple):
    negligible_shift_cells: float = 0.2  # at any corner; a smaller shift is rounded to zero, which saves the warp
    negligible_dwell_shift_cells: float = 0.65  # traffic biases the fit of a fixed camera by about this much
    max_drift_cells: float = 1.0  # a smaller step after a reused pose is drift, and the new pose is reused too
    # Each registrar inherits the errors of the frames registered on the last one, so frequent rebuilds would drift.
    # It is rebuilt when the model's age has doubled, at the maximum age, or when its quality has fallen.
    max_registrar_age_seconds: float = 900.0
    min_registrar_age_seconds: float = 1.0  # before a rebuild for low quality
    min_relative_quality: float = 0.8  # fraction of the best quality with this registrar


class ViewportParameters(NamedTuple):
    max_home_shift: float = 0.12  # fraction of the longer side, at any corner; shake from wind is below it
    max_home_zoom: float = 0.05  # log scale
    step_fraction: float = 0.4  # of those two, between re-warps; lower learns new area sooner, and blurs the copy more
    copy_weight: float = 0.25  # warping blurs the mode, so the next frames must outweigh it


class GatingParameters(NamedTuple):
    object_margin_cells: int = 2  # the tiles this near to the last frame's objects are always evaluated
    change_levels: float = 14.0  # lower skips fewer tiles of a noisy camera; a smaller change waits for a full pass


class IlluminationParameters(NamedTuple):
    adaptation_interval_seconds: float = 2.0  # between steps of the model's illumination towards the frames'
    gamma_adaptation_rate: float = 0.5  # at 0, the model would lose a little contrast on every visit
    adaptation_rate: float = 0.3  # lower retains the first frame's clouds longer; higher accumulates fit errors
    black_level: float = 12.0  # a darker image is mostly noise
    min_reveal_gain: float = 3.0  # an image this much brighter than a black one shows what the black one cannot


class ToleranceParameters(NamedTuple):
    noise_factor: float = 0.8
    min_noise: float = 0.35  # grey levels; quantization alone gives about this
    max_noise: float = 1.5  # more is usually dynamic background, which the residual scale covers locally
    full_contrast: float = 0.2  # local plus global mean detail of the log luma, in a clear scene
    min_contrast: float = 0.2  # fraction of that


class ResidualParameters(NamedTuple):
    # The minimum tolerance of each residual has three terms: a multiple of the measured noise, a fraction of the luma
    # at full contrast, and a fraction of the background's gradient, for misregistration and blur.
    luma_noise_factor: float = 1.5
    luma_tolerance: float = 0.03
    luma_gradient_tolerance: float = 0.06
    chroma_noise_factor: float = 1.0
    chroma_tolerance: float = 0.008
    chroma_gradient_tolerance: float = 0.04
    edge_noise_factor: float = 1.5
    edge_tolerance: float = 0.015
    edge_gradient_tolerance: float = 0.06
    chroma_per_luma: float = 0.06  # shade is bluer than sunlight, so a luma residual raises the chroma tolerance
    scale_factor: float = 1.3  # the tolerance for dynamic background, in residual scales
    max_scale_step: float = 0.7  # in tolerances; limits how far an object raises the residual scale

    # The unary cost of a cell that the cell network does not score is its distance minus the threshold, within limits.
    distance_threshold: float = 3.2
    min_unary_cost: float = -2.5
    max_unary_cost: float = -0.5
    unknown_unary_cost: float = -0.2  # near zero, so that an object extends a little into cells without a mode
    pairwise_cost: float = 5.5  # of a boundary between two cells; higher fills more holes, and loses thinner parts
    min_pairwise_cost: float = 0.5  # added to it, and all that remains across a sharp step in the luma residual
    half_cost_step: float = 4.0  # the step, in edge tolerances, that halves the pairwise cost


class ProposalParameters(NamedTuple):
    min_mean_distance: float = 2.0  # over 3 x 3, for a cell to be scored; lower finds fainter objects, and costs time
    min_interior_distance: float = 3.0  # likewise, for the uniform interior of a large object
    min_strong_distance: float = 5.0  # likewise, for a new object in an incremental pass, and for an outlier
    max_dense_cells: int = 9  # in a wider change, only every second cell is scored, which is faster
    log_odds_bias: float = 1.5  # higher proposes more components, and merges more of them with shadows
    cost_per_log_odds: float = 1.5
    min_unary_cost: float = -4.0  # the limits let neighbours overrule one cell
    max_unary_cost: float = 5.0
    min_own_distance: float = 2.5  # a cell at less does not favor foreground, whatever its surroundings show


class ClassifierParameters(NamedTuple):
    # Odds of the object class, at the default sensitivity.
    min_object_odds: float = 2.0  # higher gives fewer false alarms, and misses more objects
    min_dwell_odds: float = 16.0  # in its place within a dwell, since an object has further frames to be found in
    max_flicker_area: float = 1500.0  # cells; that falls back to ``min_object_odds`` as a component grows beyond this
    evidence_retention: float = 0.4  # of the last frame's log-odds; higher bridges longer doubts, and repeats errors
    min_satellite_odds: float = 60.0  # for one beside a far larger object, which is mostly its shadow or a part of it
    min_possible_odds: float = 0.3  # a component with more is not learnt, even if it is not reported
    min_split_area: float = 60.0  # cells; the strong parts of a larger non-object are classified separately
    min_core_log_odds: float = 1.1  # of the cells of such a part
    min_fringe_log_odds: float = 0.7  # of the cells near an accepted part that join it
    # Probabilities at which the update acts on a class.
    min_ghost_probability: float = 0.7  # a provisional mode is replaced at once
    min_static_ghost_probability: float = 0.5  # any mode is replaced, if the frame has been static
    min_certain_probability: float = 0.7  # an object cannot outweigh a provisional mode
    min_dynamic_probability: float = 0.1  # the residual scale rises quickly
    min_traffic_area: float = 40.0  # cells; it does not rise under a larger certain object, as in a busy lane
    max_onset_seconds: float = 0.55  # at a longer frame interval, any moving object appears abruptly
    flash_decay_seconds: float = 60.0  # one onset is forgotten in this time
    max_swaying_contrast_ratio: float = 2.0  # gained to lost, below which the residual scale also rises quickly
    max_swaying_area: float = 1000.0  # cells, for that test
    max_twig_area: float = 14.0  # cells; a smaller component always raises it quickly, which matters only if it recurs
    min_removal_age_seconds: float = 15.0  # of the model; an earlier ghost is attributed to the first frames


class CandidateParameters(NamedTuple):
    match_radius: float = 0.1  # fraction of the luma within which a color matches the candidate mode
    min_rate: float = 0.25  # per unit of weight, at which the candidate follows a matching color
    max_unmatched_weight: float = 4.0  # the limit after a mismatch; higher survives a longer occlusion
    mismatch_penalty: float = 0.6  # weight lost per unit of weight of a mismatching frame
    background_distance: float = 2.0  # a lower distance in an incremental pass resets the stationary timer


class UpdateParameters(NamedTuple):
    seconds_per_weight: float = 1.0  # frames at a shorter interval are correlated, and share one unit of weight
    initial_weight: float = 0.5
    max_weight: float = 30.0
    provisional_weight: float = 5.0  # a mode with no more may be an object from the first frames
    mode_time_constant_seconds: float = 3.0  # shorter follows illumination faster, and absorbs more slow objects
    max_mode_rate: float = 0.25  # per update, which is the rate on a tour
    max_illumination_log_odds: float = -2.0  # a strong change with more is not averaged into the mode
    scale_time_constant_seconds: float = 6.0  # shorter suppresses a gust sooner, and desensitizes a busy lane
    max_scale_rate: float = 0.1
    foreground_scale_factor: float = 0.3  # on that rate under objects; at 0, a swaying tree could stay foreground
    max_dynamic_distance: float = 15.0  # a higher distance is not attributed to dynamic background
    dynamic_scale_factor: float = 8.0  # on that rate in dynamic components; higher also desensitizes cluttered areas
    min_static_weight: float = 0.5  # a candidate with more is static
    min_illumination_weight: float = 1.5  # a candidate with more that is not an object replaces the mode


class LongTermParameters(NamedTuple):
    check_interval_seconds: float = 4.0  # each check costs a full pass
    renewal_interval_seconds: float = 45.0  # the reference is one to two of these old; older has more creeping shadows
    early_renewal_update_counts: tuple[int, ...] = (16, 32)  # the first references hold the first frame's objects
    min_object_probability: float = 0.96  # lower also restores the creeping shadows of buildings
    min_upright_probability: float = 0.85  # in its place for a tall component, as such shadows are mostly wide
    min_upright_log_aspect: float = 0.5
    min_area: float = 12.0  # cells
    min_tracked_overlap: float = 0.25  # with the objects of the last check
    max_moved_overlap: float = 0.92  # likewise; a component with more is static, such as a shadow that has been learnt
    max_detected_overlap: float = 0.8  # a component with more in the frame's objects is already detected


class BoundaryParameters(NamedTuple):
    # Where the boundary is drawn; lower retains more of a faint limb, and more blur.
    min_log_odds: float = -0.4
    min_residual_ratio: float = 0.6  # on the compressed scale of the feature planes
    max_outside_coverage: float = 100.0  # of 255; a cell outside a component can shift its boundary, but not join it
    min_thin_log_odds: float = 1.0  # assumed above ``min_log_odds`` in parts under three cells wide
    thin_ratio_factor: float = 2.0  # on the residual ratio there


@dataclass(frozen=True)
class HybridParameters:
    passes: PassParameters = field(default_factory=PassParameters)
    pose: PoseParameters = field(default_factory=PoseParameters)
    viewport: ViewportParameters = field(default_factory=ViewportParameters)
    gating: GatingParameters = field(default_factory=GatingParameters)
    illumination: IlluminationParameters = field(default_factory=IlluminationParameters)
    residuals: ResidualParameters = field(default_factory=ResidualParameters)
    tolerances: ToleranceParameters = field(default_factory=ToleranceParameters)
    proposals: ProposalParameters = field(default_factory=ProposalParameters)
    classifier: ClassifierParameters = field(default_factory=ClassifierParameters)
    boundary: BoundaryParameters = field(default_factory=BoundaryParameters)
    candidate: CandidateParameters = field(default_factory=CandidateParameters)
    update: UpdateParameters = field(default_factory=UpdateParameters)
    long_term: LongTermParameters = field(default_factory=LongTermParameters)
    weights: KernelWeights = field(default_factory=load_kernel_weights)

    @cached_property
    def change_distances(self) -> tuple[float, float, float]:
        return (
            self.proposals.min_mean_distance,
            self.proposals.min_interior_distance,
            self.proposals.min_strong_distance,
        )
