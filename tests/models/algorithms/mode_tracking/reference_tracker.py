"""Figure 1 of Ianasi et al. in plain NumPy, with the full histogram: the test oracle for the kernels.

Two corrections: equation 13 applies to every replacement in the buffer, and p(b) is recomputed when b is replaced.
"""

import numpy as np

BIN_COUNT = 16


class ReferenceTracker:
    """Frames are pixels x 3. The kernel is truncated at ``radius``, which is 2h. b, p and d_cum are the paper's."""

    def __init__(self, frames, radius, alpha):
        self.radius, self.alpha = radius, alpha
        self.buffer, self.oldest_index = np.array(frames, float), 0
        self.pixel_indices = np.arange(self.buffer.shape[1])
        self.histogram = np.zeros((len(self.pixel_indices), BIN_COUNT, BIN_COUNT, BIN_COUNT), np.uint8)
        for sample in self.buffer:
            self.histogram[self.get_bin_index(sample)] += 1
        densities = np.array([self.compute_density(sample) for sample in self.buffer])
        self.b, self.p = self.buffer[densities.argmax(0), self.pixel_indices], densities.max(0)
        self.d_cum = np.zeros_like(self.b)

    def evaluate_kernel(self, difference):
        distance = np.linalg.norm(difference, axis=-1)
        return np.where(distance < self.radius, np.exp(-0.5 * (distance / (self.radius / 2)) ** 2), 0)

    def compute_density(self, x):
        return self.evaluate_kernel(self.buffer - x).mean(0)

    def get_bin_index(self, x):
        return self.pixel_indices, *(x.T.astype(int) * BIN_COUNT // 256)

    def learn_frame(self, frame):
        """Return which pixels were outside the kernel."""
        x, x_old = frame.astype(float), self.buffer[self.oldest_index].copy()
        self.buffer[self.oldest_index], self.oldest_index = x, (self.oldest_index + 1) % len(self.buffer)
        self.histogram[self.get_bin_index(x)] += 1
        self.histogram[self.get_bin_index(x_old)] -= 1
        weight = self.evaluate_kernel(x - self.b)
        self.p += (weight - self.evaluate_kernel(x_old - self.b)) / len(self.buffer)

        is_inside = weight != 0
        self.b += self.alpha * weight[:, None] * (x - self.b)
        self.d_cum += is_inside[:, None] * (x - self.b)
        is_lagging = is_inside & (np.linalg.norm(self.d_cum, axis=1) > 3 * self.radius / 2)
        density = self.compute_density(x)
        is_denser = ~is_inside & (self.histogram[self.get_bin_index(x)] > 1) & (density > self.p)
        replaced = is_lagging | is_denser
        self.b[replaced], self.d_cum[replaced], self.p[replaced] = x[replaced], 0, density[replaced]
        return ~is_inside
