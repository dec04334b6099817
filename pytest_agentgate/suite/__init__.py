"""From markers or a suite file to a suite that is ready to run."""
