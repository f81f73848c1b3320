"""Speech models: prompt format, backbone and frame head."""
