"""Every metric, and the planner that turns them into few statements."""
