"""One job on several launchers. Host 0 holds the folder and sends each job; the others follow."""
