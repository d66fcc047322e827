"""What burdencast keeps in MLflow: runs, registered models, and the scripts that serve them."""
