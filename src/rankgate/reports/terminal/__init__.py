"""What the gates and the commands print."""
