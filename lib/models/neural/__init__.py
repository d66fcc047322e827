"""The networks, their input features, their training loop and the pretraining simulator."""
