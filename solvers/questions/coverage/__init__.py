"""How often do the limits cover? A pilot finds a way, and chunks of data sets are then tallied."""
