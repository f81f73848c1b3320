"""Frame heads turn a hidden state into one frame, or stop."""
