"""What ops are written with. Nothing here is public."""
