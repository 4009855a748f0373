"""``tourwatch demo``: a simulated tour, compared with MOG2 or served in real time."""
