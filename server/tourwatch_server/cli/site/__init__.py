"""``tourwatch config``: a site's configuration as a directory of files."""
