"""Pixel formats, colour conversion, resizing, blurring and warping."""
