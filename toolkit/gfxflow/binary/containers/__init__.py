"""What holds code objects: bundles, archives, host files and folders."""
