"""Decodes packets, and marks the frames that are corrupt or are predicted from a corrupt or lost frame."""

from typing import NamedTuple

import av
from av.codec.context import Flags
from av.video.frame import PictureType

from tourwatch_server.video.h264 import FrameNumberChecker
from tourwatch_server.video.packets import VideoPacket

# A stream with periodic intra refresh has no key frames, but is intact one full period after a recovery point.
_REFRESH_KEY_PACKET_COUNT = 2
# For a stream with neither. Fewer end the outage sooner, and may pass corrupt frames of a long key frame interval.
_MAX_RECOVERY_FRAMES = 1500
_MAX_CONSECUTIVE_B_FRAMES = 16


class DecodedFrame(NamedTuple):
    frame: av.VideoFrame
    is_intact: bool


class FrameDecoder:
    """After a loss, no frame is intact until the next key frame, since concealment errors look like motion.

    Args:
        stream: Its decoder must not have been opened.
        delay_b_frames: Withhold B-frames until the later frame that they are predicted from is known to be intact.
    """

    def __init__(self, stream: av.VideoStream, *, delay_b_frames: bool = False) -> None:
        self._stream, context = stream, stream.codec_context
        self._number_checker = FrameNumberChecker(context.extradata or b"") if context.name == "h264" else None
        self._is_h265 = context.name == "hevc"
        if self._is_h265:  # its decoder detects missing references, and would otherwise drop those frames silently
            context.flags |= Flags.output_corrupt
        self._delay_b_frames = delay_b_frames and not self._is_h265
        self._delayed_frames: list[DecodedFrame] = []
        self._has_started = False
        self._is_recovering = self._was_packet_corrupt = False
        # Since the loss. A key frame that was submitted before it may still be in the decoder's reordering buffer.
        self._key_packet_count = self._frame_count = 0
        self._needs_key_packet = False

    def decode_packet(self, packet: VideoPacket | None) -> list[DecodedFrame] | None:
        """Return the frames that are ready, in presentation order, or None if ``packet`` is undecodable.

        A ``packet`` of None flushes the decoder.
        """
        if packet is not None:
            self._inspect_packet(packet)
        try:
            frames = self._stream.decode(packet)
        except av.FFmpegError:
            if self._number_checker is None or self._number_checker.is_reference:
                self._start_recovery(needs_key_packet=True)
            if packet is not None:
                return None
            frames = []
        results = [result for frame in frames for result in self._accept_frame(frame)]
        if packet is None:
            results, self._delayed_frames = results + self._delayed_frames, []
            self._stream.codec_context.flush_buffers()
        return results

    def _inspect_packet(self, packet: VideoPacket) -> None:
        has_gap = self._number_checker is not None and self._number_checker.detect_gap(memoryview(packet))
        # FFmpeg's parser can put a transport stream's loss flag on the packet before the incomplete one. Unlike the
        # H.264 decoder, the H.265 decoder accepts that packet without an error.
        is_corrupt = packet.is_corrupt or (self._is_h265 and self._was_packet_corrupt)
        self._was_packet_corrupt = packet.is_corrupt
        if has_gap or is_corrupt:
            self._start_recovery(needs_key_packet=True)
        if packet.is_keyframe and not is_corrupt:
            self._key_packet_count += 1
            self._needs_key_packet = False

    def _start_recovery(self, *, needs_key_packet: bool) -> None:
        self._is_recovering, self._key_packet_count, self._frame_count = True, 0, 0
        self._needs_key_packet |= needs_key_packet

    def _accept_frame(self, frame: av.VideoFrame) -> list[DecodedFrame]:
        self._frame_count += 1
        if frame.is_corrupt:
            self._start_recovery(needs_key_packet=False)
            if self._is_h265 and not self._has_started:  # the stream was joined between key frames
                return []
            self._delayed_frames = [DecodedFrame(delayed.frame, False) for delayed in self._delayed_frames]
        elif (
            (frame.key_frame and not self._needs_key_packet)
            or self._key_packet_count >= _REFRESH_KEY_PACKET_COUNT
            or self._frame_count > _MAX_RECOVERY_FRAMES
        ):
            self._is_recovering = False
        self._has_started = True
        self._delayed_frames.append(DecodedFrame(frame, not self._is_recovering))
        is_delayed = self._delay_b_frames and frame.pict_type == PictureType.B
        if is_delayed and len(self._delayed_frames) <= _MAX_CONSECUTIVE_B_FRAMES:
            return []
        results, self._delayed_frames = self._delayed_frames, []
        return results
