"""A preset: its configuration, model, zones and visit statistics."""
