"""What Lightning's strategies lack. Each takes its devices and its place in the job."""
