"""Building blocks for patches, and the rewrites that are too big for a cause's own file."""
