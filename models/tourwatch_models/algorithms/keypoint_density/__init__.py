"""Foreground detection by the density of unmatched keypoints, after Guillot et al."""
