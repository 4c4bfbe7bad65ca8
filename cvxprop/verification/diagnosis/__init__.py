"""Why a candidate failed: what it looks like, which settings it solves, and where it is wrong."""
