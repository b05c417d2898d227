"""`record`: labels and resources in, recording out."""
