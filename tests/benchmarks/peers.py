"""OpenCV's subtractors at their defaults, which ours are measured against."""

import cv2
import numpy as np

PEERS = {
    "MOG2": cv2.createBackgroundSubtractorMOG2,
    "KNN": cv2.createBackgroundSubtractorKNN,
    "GSOC": cv2.bgsegm.createBackgroundSubtractorGSOC,
}


class PeerSubtractor:
    """A peer as it is usually run: shadows count as background, and an unsmoothed mask is median-filtered."""

    def __init__(self, name):
        self._subtractor = PEERS[name]()
        self._is_smoothed = name == "GSOC"

    def compute_mask(self, image, frame_to_model=None):
        """With ``frame_to_model``, segments in model coordinates, and warps the mask back to the frame."""
        if frame_to_model is None:
            return self._segment_image(image)
        size = image.shape[1::-1]
        mask = self._segment_image(cv2.warpPerspective(image, frame_to_model, size, borderMode=cv2.BORDER_REPLICATE))
        return cv2.warpPerspective(mask, frame_to_model, size, flags=cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP)

    def _segment_image(self, image):
        mask = cv2.compare(self._subtractor.apply(image), 255, cv2.CMP_EQ)
        return mask if self._is_smoothed else cv2.medianBlur(mask, 5)


class RegisteringMog2:
    """The conventional method for a moving camera: match ORB features to the first frame's, warp, and subtract."""

    def __init__(self):
        self._orb, self._matcher = cv2.ORB_create(1000), cv2.BFMatcher(cv2.NORM_HAMMING)
        self._subtractor, self._first_features = PEERS["MOG2"](), None

    def apply(self, image):
        keypoints, descriptors = self._orb.detectAndCompute(image, None)
        self._first_features = self._first_features or (keypoints, descriptors)
        first_keypoints, first_descriptors = self._first_features
        matches = self._matcher.match(descriptors, first_descriptors)
        pairs = np.float32([(keypoints[match.queryIdx].pt, first_keypoints[match.trainIdx].pt) for match in matches])
        frame_to_model = cv2.findHomography(pairs[:, 0], pairs[:, 1], cv2.RANSAC)[0] if len(pairs) >= 4 else None
        if frame_to_model is not None:
            image = cv2.warpPerspective(image, frame_to_model, image.shape[1::-1])
        return self._subtractor.apply(image)
