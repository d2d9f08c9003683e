"""What RBMs and deep networks are both made of: layers of units, their data and their weights."""
