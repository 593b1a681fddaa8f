"""Tables and figures into an output folder and one HTML page."""
