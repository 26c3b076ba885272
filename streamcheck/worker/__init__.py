"""The Faust worker. Faust appears nowhere else."""
