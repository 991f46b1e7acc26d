"""What is wrong with a kernel, and what it costs: descriptors, resources and occupancy."""
