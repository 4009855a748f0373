"""Compares the reference images of a camera's file with the backgrounds of its presets on a server."""

from collections.abc import Collection, Mapping

from tourwatch_models.views.template import ViewTemplate, rank_views
from tourwatch_models.views.thumbnail import Thumbnail
from tourwatch_server.cli.run.setup import PresetSetup, Setup
from tourwatch_server.codec.image_decoder import decode_image
from tourwatch_server.config import ServerConfig
from tourwatch_server.errors import InvalidInputError
from tourwatch_server.presets.config import PresetConfig
from tourwatch_server.settings import Settings
from tourwatch_server.tour.views import create_thumbnail
from tourwatch_server.tour.zone_transfer import transfer_zones

_MIN_MATCH_SCORE = 0.5  # two parts of one car park can reach it; higher misses a view under other light
_SAME_ID_MARGIN = 0.15  # by which another preset must outscore the one that has the same id
_MAX_PIXELS = ServerConfig.model_fields["max_pixels"].default


class ReferenceMatcher:
    """Raises ValueError or OSError if a reference of ``setup`` is unreadable. ``backgrounds`` are by preset id."""

    def __init__(self, setup: Setup, backgrounds: Mapping[str, bytes]) -> None:
        self._backgrounds = {preset_id: _decode_thumbnail(png) for preset_id, png in backgrounds.items()}
        self._references = {}
        for preset in setup.presets:
            if preset.reference:
                try:
                    self._references[preset.id] = _decode_thumbnail(preset.reference.read_bytes())
                except InvalidInputError as error:
                    raise ValueError(f"{preset.reference}: {error}") from None

    def match_presets(self, file_ids: Collection[str], live_ids: Collection[str]) -> dict[str, str]:
        """Returns a one-to-one mapping from some of ``file_ids`` to those of ``live_ids`` that show the same views."""
        views = {key: ViewTemplate(thumbnail) for key, thumbnail in self._backgrounds.items() if key in live_ids}
        pairs = [
            (match.score + _SAME_ID_MARGIN * (file_id == live_id), file_id, live_id)
            for file_id, reference in self._references.items()
            if file_id in file_ids
            for live_id, view, match in rank_views(views, reference)
            if match.score >= _MIN_MATCH_SCORE and view.is_match(reference, match)
        ]
        matches: dict[str, str] = {}
        for _, file_id, live_id in sorted(pairs, reverse=True):
            if file_id not in matches and live_id not in matches.values():
                matches[file_id] = live_id
        return matches

    def is_other_view(self, preset_id: str) -> bool:
        """Whether the preset's reference and its background both have texture, and do not match."""
        reference, background = self._references.get(preset_id), self._backgrounds.get(preset_id)
        if not reference or not background or reference.is_textureless or background.is_textureless:
            return False
        view = ViewTemplate(background)
        return not view.is_match(reference, view.match_frame(reference))

    def transfer_geometry(self, preset: PresetSetup, live_id: str) -> PresetSetup | None:
        """Returns ``preset`` with its zones and tripwires in the coordinates of the background of ``live_id``.

        The result is ``preset`` itself if those are its coordinates, and None if they cannot be transferred.
        """
        reference, background = self._references.get(preset.id), self._backgrounds.get(live_id)
        if not reference or not background:
            return preset
        config = PresetConfig(
            preset_id=preset.id, zones=tuple(preset.zones or ()), tripwires=tuple(preset.tripwires or ())
        )
        transferred = transfer_zones(config, ViewTemplate(reference), background)
        if transferred.zones_suspended:
            return None
        if transferred == config:
            return preset
        geometry = transferred.model_dump(include={key for key in ("zones", "tripwires") if getattr(preset, key)})
        return PresetSetup.model_validate(preset.model_dump(exclude_unset=True) | geometry)


def _decode_thumbnail(data: bytes) -> Thumbnail:
    analysis_pixels = Settings().analysis_pixels
    return create_thumbnail(decode_image(data, _MAX_PIXELS, analysis_pixels), analysis_pixels, ())
