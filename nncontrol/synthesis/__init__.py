"""Works out what a scenario leaves open: gains, timing, limits and first weights."""
