"""What each rank does: its entry points, and the callbacks around Lightning's loop."""
