"""LeRobot's data set format: versions 2.1 and 3 are read, and version 3 is written."""

# The field metadata that keeps a feature's name and the names of its elements, as JSON.
FEATURE = b"lance-group:lerobot"
