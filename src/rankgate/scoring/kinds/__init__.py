"""One module for each kind of scorer, registered in `rankgate.scoring.specs.KINDS`."""
