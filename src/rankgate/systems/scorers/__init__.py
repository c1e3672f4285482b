"""One module for each kind of scorer, registered in `rankgate.systems.specs.KINDS`."""
