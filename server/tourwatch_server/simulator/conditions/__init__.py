"""Night, weather, light and camera effects, and labelled sequences that combine them over any background."""
