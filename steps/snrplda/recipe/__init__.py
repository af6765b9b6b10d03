"""What run.sh needs: planning the jobs of an experiment, executing them, and analyzing their results."""
